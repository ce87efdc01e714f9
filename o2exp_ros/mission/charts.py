"""A recording's animals and the vehicle's way, in steps of time and on a grid, however many there are."""

import math
from collections import defaultdict
from typing import NamedTuple

from o2exp_ros.mission.animals import on_animals
from o2exp_ros.mission.reader import Mission, StoredRecording

_BINS = 120  # of the timeline
_CELLS = 100  # along a side of the map
_TRACK_POINTS = 500


class Timeline(NamedTuple):
    step_s: int
    columns: int
    bars: dict[int, dict[int, int]]  # each class's new tracks, by column
    depths: list[tuple[int, float]]  # by column


class Map(NamedTuple):
    """Square, with north up, in cells."""

    side: float  # metres
    track: list[tuple[float, float]]
    dots: dict[int, list[tuple[int, int]]]  # by class
    near: tuple[float, float] | None  # latitude and longitude


def timeline(mission: Mission, recording: StoredRecording) -> Timeline:
    seconds = (recording.end_ns + 1 - recording.start_ns) / 1e9
    step = math.ceil(seconds / _BINS)
    values = {"recording": recording.id, "start": recording.start_ns, "step": step * 10**9}
    query = """SELECT class, (first_stamp_ns - :start) / :step AS bin, count(*) FROM animals
               WHERE recording = :recording GROUP BY class, bin"""
    bars: dict[int, dict[int, int]] = defaultdict(dict)
    for label, column, count in on_animals(mission, query, **values):
        bars[label][column] = count
    query = """SELECT (stamp_ns - :start) / :step AS bin, avg(depth) FROM frames
               WHERE recording = :recording AND depth NOT NULL GROUP BY bin"""
    return Timeline(step, math.ceil(seconds / step), bars, mission.rows(query, **values).fetchall())


def seabed_map(mission: Mission, recording: int) -> Map | None:
    """None if the vehicle had no position. An animal with no place is put where the vehicle was."""
    points = """SELECT east, north FROM frames WHERE recording = ?1
                UNION ALL SELECT seabed_east, seabed_north FROM tracks WHERE recording = ?1"""
    bounds = f"SELECT min(east), max(east), min(north), max(north) FROM ({points})"
    west, east, south, north = mission.rows(bounds, recording).fetchone()
    if west is None:
        return None
    side = max(east - west, north - south, 1.0)
    values = {
        "recording": recording,
        "left": (west + east - side) / 2,
        "top": (south + north + side) / 2,
        "scale": _CELLS / side,
    }
    query = """SELECT DISTINCT class, round((coalesce(seabed_east, east) - :left) * :scale) AS x,
                      round((:top - coalesce(seabed_north, north)) * :scale)
               FROM animals CROSS JOIN frames ON frames.id = frame
               WHERE animals.recording = :recording AND x NOT NULL"""
    dots: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for label, x, y in on_animals(mission, query, **values):
        dots[label].append((int(x), int(y)))
    query = f"""SELECT avg(x), avg(y) FROM (
                    SELECT (east - :left) * :scale AS x, (:top - north) * :scale AS y,
                           ntile({_TRACK_POINTS}) OVER (ORDER BY stamp_ns) AS part
                    FROM frames WHERE recording = :recording AND east NOT NULL
                ) GROUP BY part ORDER BY part"""
    near = "SELECT latitude, longitude FROM frames WHERE recording = ? AND latitude NOT NULL"
    return Map(side, mission.rows(query, **values).fetchall(), dots, mission.rows(near, recording).fetchone())
