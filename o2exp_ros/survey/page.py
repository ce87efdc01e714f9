"""The dive report: one HTML file that needs nothing else."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2

from o2exp_ros.mission.reader import COUNTED, Mission
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN, listed
from o2exp_ros.structures.times import shown_time
from o2exp_ros.survey.counts import count_table, grouped
from o2exp_ros.survey.pictures import best_pictures, crop_jpeg

_CROPS = 8
_BINS = 120  # of the timeline
_CELLS = 100  # along a side of the map
_TRACK_POINTS = 500


def _timeline(mission: Mission) -> dict[str, Any]:
    """Each class's animals, and the vehicle's depth, in equal steps of time."""
    start_ns, end_ns = mission.span()
    step = max(1, math.ceil((end_ns - start_ns) / 1e9 / _BINS))
    bars: dict[int, dict[int, int]] = defaultdict(dict)
    for label, column, count in grouped(mission, f"(first_stamp_ns - {start_ns}) / {step * 10**9}"):
        bars[label][column] = count
    query = "SELECT (second - ?) / ? AS bin, avg(depth) FROM states WHERE depth IS NOT NULL GROUP BY bin"
    depths = mission.rows(query, start_ns // 10**9, step).fetchall()
    columns = max(1, math.ceil((end_ns - start_ns) / 1e9 / step))
    transects = [
        (
            transect.name,
            *(
                min(max((at - start_ns) / 1e9 / step, 0), columns)
                for at in (transect.start_ns, transect.end_ns or end_ns)
            ),
        )
        for transect in mission.review().transects
    ]
    return {
        "start": start_ns,
        "end": end_ns,
        "step": step,
        "columns": columns,
        "bars": bars,
        "depths": depths,
        "transects": transects,
    }


def _map(mission: Mission) -> dict[str, Any] | None:
    """The vehicle's track and each class's places, on a square grid with north up."""
    points = """SELECT east, north FROM states UNION ALL SELECT seabed_east, seabed_north FROM sightings"""
    west, east, south, north = mission.rows(
        f"SELECT min(east), max(east), min(north), max(north) FROM ({points})"
    ).fetchone()
    if west is None:
        return None
    side = max(east - west, north - south, 1.0)
    left, top, scale = (west + east - side) / 2, (south + north + side) / 2, _CELLS / side

    def cell(x: str, y: str) -> tuple[str, str]:
        return f"round(({x} - ({left})) * {scale})", f"round((({top}) - {y}) * {scale})"

    dots: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for label, x, y, _ in grouped(
        mission, *cell("coalesce(seabed_east, east)", "coalesce(seabed_north, north)")
    ):
        dots[label] += [] if x is None else [(int(x), int(y))]
    (count,) = mission.rows("SELECT count(east) FROM states").fetchone()
    placed = """SELECT (east - ?1) * ?3 AS x, (?2 - north) * ?3 AS y, row_number() OVER (ORDER BY second) AS n
                 FROM states WHERE east IS NOT NULL"""
    track = mission.rows(
        f"SELECT x, y FROM ({placed}) WHERE n % ?4 = 0", left, top, scale, 1 + count // _TRACK_POINTS
    )
    origin = mission.rows("SELECT latitude, longitude FROM sightings WHERE latitude IS NOT NULL").fetchone()
    return {"side": side, "track": track.fetchall(), "dots": dots, "near": origin}


def render(mission: Mission) -> Iterator[str]:
    mission.freeze()
    classes, review = mission.classes(), mission.review()

    def crops(label: int) -> Iterator[tuple[str, str]]:
        for picture in best_pictures(mission, classes, label, _CROPS):
            if jpeg := crop_jpeg(mission, picture.key, picture.keyframe, picture.xyxy):
                yield picture.key, base64.b64encode(jpeg).decode()

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["time"] = shown_time
    whole, *by_transect = count_table(mission, review.transects)
    unknown = f"SELECT count(*) FROM tracks WHERE {COUNTED} AND label IN (SELECT value FROM json_each(?))"
    return environment.from_string((files("o2exp_ros.survey") / "report.html").read_text("utf-8")).generate(
        title=review.site or mission.folder.resolve().name.encode(errors="replace").decode(),
        classes=listed(classes),
        rejected=[info for info in classes if info.fate == BACKGROUND],
        review=review,
        counts=whole,
        transects=list(zip(review.transects, by_transect, strict=True)),
        unknown=mission.rows(unknown, json.dumps([UNKNOWN, *mission.orphaned()])).fetchone()[0],
        crops=crops,
        timeline=_timeline(mission),
        map=_map(mission),
        updates=mission.rows("SELECT version, created, note FROM models WHERE version").fetchall(),
        actions=mission.rows("SELECT created, words FROM actions WHERE NOT undone").fetchall(),
    )
