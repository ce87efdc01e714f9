"""The console's routes. It reads the mission from its folder, and the rest from the live graph, if any."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import waitress
from flask import Flask, Response, abort, request, url_for

from o2exp_ros.config.errors import InputError
from o2exp_ros.console.address import Address, token_for
from o2exp_ros.console.guard import guard
from o2exp_ros.mission.reader import COUNTED, Mission
from o2exp_ros.structures.classes import listed
from o2exp_ros.structures.times import shown_time
from o2exp_ros.survey.page import render
from o2exp_ros.survey.pictures import best_pictures, crop_jpeg

_CROPS = 6
_LARGEST_REQUEST = 64_000  # bytes
_THREADS = 8


Review = Callable[[str, Sequence[str]], str]  # does an action, and says what it did


class Graph(Protocol):
    def status(self) -> dict[str, Any]: ...
    def next_picture(self) -> tuple[int, bytes] | None: ...
    def freeze(self, number: int) -> bytes: ...
    def teach(self, number: int, shares: Sequence[float], name: str) -> None: ...
    def pause(self, paused: bool) -> None: ...


def _overview(mission: Mission) -> dict[str, Any]:
    classes, said, last = mission.classes(), mission.review(), mission.last_action()
    counts = mission.class_counts(classes)
    firsts = dict(
        mission.rows(f"SELECT label, min(first_stamp_ns) FROM tracks WHERE {COUNTED} GROUP BY label")
    )
    cards = []
    for info in listed(classes):
        first = min(
            (firsts[c.id] for c in classes if c.counts_as == info.id and c.id in firsts), default=None
        )
        crops = [
            {
                "key": p.key,
                "url": url_for("crop", key=p.key, keyframe=p.keyframe, box=[round(v) for v in p.xyxy]),
            }
            for p in best_pictures(mission, classes, info.id, _CROPS)
        ]
        facts = {
            "count": counts[info.id],
            "first": None if first is None else shown_time(first),
            "crops": crops,
        }
        cards.append({"id": info.id, "name": info.name, "standing": said.standing(info)} | facts)
    return {
        "folder": mission.folder.resolve().name,
        "site": said.site,
        "transect": said.open_transect and said.open_transect.name,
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
            return _overview(mission) | {"live": graph is not None}

    @app.get("/crop/<key>")
    def crop(key: str) -> Response:
        box = [min(max(value, 0), 4096) for value in request.args.getlist("box", int)]
        with Mission(folder) as mission:
            jpeg = len(box) == 4 and crop_jpeg(mission, key, request.args.get("keyframe", type=int), box)
        return Response(jpeg or abort(404), mimetype="image/jpeg")

    @app.get("/report")
    def report() -> str:
        with Mission(folder) as mission:
            return "".join(render(mission))

    @app.post("/api/review")
    def act() -> dict[str, str]:
        action, arguments = _given("action", str), _given("arguments", list, str)
        with one_at_a_time:
            return {"message": review(action, arguments)}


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
    for kind in (InputError, OSError, sqlite3.DatabaseError):
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, 400))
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
