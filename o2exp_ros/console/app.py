"""The console's routes. It reads the mission from its folder, and the rest from the live graph, if any."""

import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import waitress
from flask import Flask, Response, abort, request, url_for

from o2exp_ros.config.errors import InputError
from o2exp_ros.console.address import Address, token_for
from o2exp_ros.console.guard import guard
from o2exp_ros.mission.actions import Request
from o2exp_ros.mission.animals import class_counts
from o2exp_ros.mission.pictures import best_pictures
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sources.files import as_unicode, in_words
from o2exp_ros.structures.classes import listed
from o2exp_ros.structures.times import shown_time
from o2exp_ros.survey.page import render
from o2exp_ros.survey.pictures import CAPTIONS, thumbnail_jpeg

AUTHOR = "console"
_CROPS = 6
_LARGEST_REQUEST = 64_000  # bytes
_THREADS = 8


Review = Callable[[Request], str]  # does an action, and says what it did


class Graph(Protocol):
    def recording(self) -> int | None: ...
    def status(self) -> dict[str, Any]: ...
    def next_picture(self) -> tuple[int, bytes] | None: ...
    def freeze(self, number: int) -> bytes: ...
    def teach(self, number: int, shares: Sequence[float], name: str) -> None: ...
    def pause(self, paused: bool) -> None: ...


def _overview(mission: Mission, live_recording: int | None) -> dict[str, Any]:
    mission.freeze()
    said, last, counts = mission.review(), mission.last_decision(), class_counts(mission)
    pictures, cards = best_pictures(mission, _CROPS), []
    for info in listed(mission.classes()):
        crops = [
            {
                "key": p.key,
                "url": url_for("crop", key=p.key, score=f"{p.score:.2f}"),
                "caption": CAPTIONS[p.evidence],
            }
            for p in pictures[info.id]
        ]
        count = counts[info.id]
        facts = {
            "count": count.tracks,
            "first": None if count.first_ns is None else shown_time(count.first_ns),
            "crops": crops,
            "suggestions": info.suggestions,
        }
        cards.append({"id": info.id, "name": info.name, "standing": said.standing(info)} | facts)
    recordings = sorted(mission.recordings(), key=lambda recording: -recording.last_read)
    running = said.open_transect(live_recording or 0)
    return {
        "folder": as_unicode(mission.folder.resolve().name),
        "site": said.sites.get(live_recording)
        if live_recording
        else ", ".join(dict.fromkeys(said.sites.values())),
        "recordings": [recording.name for recording in recordings],
        "transect": running and running.name,
        "classes": cards,
        "undo": last and last[3],
        "earlier_model": mission.version_before(),
    }


def _given(name: str, kind: type, of: type | tuple[type, ...] = object) -> Any:
    body = request.get_json()
    value = body.get(name) if isinstance(body, dict) else None
    if not isinstance(value, kind) or (isinstance(value, list) and not all(isinstance(v, of) for v in value)):
        raise InputError(f"the request has no proper {name}")
    return value


def _add_mission_routes(app: Flask, folder: Path, review: Review, graph: Graph | None) -> None:
    one_at_a_time = threading.Lock()

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/mission")
    def overview() -> dict[str, Any]:
        with Mission(folder) as mission:
            return _overview(mission, graph.recording() if graph else None) | {"live": graph is not None}

    @app.get("/crop/<key>")
    def crop(key: str) -> Response:
        with Mission(folder) as mission:
            jpeg = thumbnail_jpeg(mission, key)
        return Response(jpeg or abort(404), mimetype="image/jpeg")

    @app.get("/report")
    def report() -> str:
        with Mission(folder) as mission:
            return "".join(render(mission))

    @app.post("/api/review")
    def act() -> dict[str, str]:
        action, arguments = _given("action", str), _given("arguments", list, str)
        recording = _given("recording", str) if "recording" in request.get_json() else ""
        with one_at_a_time:
            return {"message": review(Request(action, arguments, recording, AUTHOR))}


def _add_live_routes(app: Flask, graph: Graph) -> None:
    @app.get("/api/status")
    def status() -> dict[str, Any]:
        return graph.status()

    @app.get("/picture")
    def picture() -> Response:
        if (found := graph.next_picture()) is None:
            return Response(status=204)
        return Response(found[1], mimetype="image/jpeg", headers={"Picture-Number": str(found[0])})

    @app.post("/api/freeze")
    def freeze() -> Response:
        return Response(graph.freeze(_given("picture", int)), mimetype="image/jpeg")

    @app.post("/api/teach")
    def teach() -> dict[str, str]:
        graph.teach(_given("picture", int), _given("boxes", list, (int, float)), name := _given("name", str))
        return {"message": f"learning {name}"}

    @app.post("/api/pause")
    def pause() -> dict[str, str]:
        graph.pause(paused := _given("paused", bool))
        return {"message": "sampling is paused" if paused else "sampling goes on"}


def create_app(folder: Path, address: Address, review: Review, graph: Graph | None = None) -> Flask:
    app = Flask(__name__)
    guard(app, *address, token_for(address))
    for kind in (InputError, OSError):
        app.register_error_handler(kind, lambda error: ({"error": in_words(error)}, 400))
    app.register_error_handler(UnicodeError, lambda _: ({"error": "that is not text"}, 400))
    _add_mission_routes(app, folder, review, graph)
    if graph:
        _add_live_routes(app, graph)
    return app


def serve(folder: Path, address: Address, review: Review, graph: Graph | None = None) -> None:
    logging.getLogger("waitress").setLevel(logging.ERROR)
    app = create_app(folder, address, review, graph)
    waitress.create_server(
        app, listen=str(address), threads=_THREADS, max_request_body_size=_LARGEST_REQUEST
    ).run()
