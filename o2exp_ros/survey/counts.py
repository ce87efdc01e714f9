"""Counting animals. Each function reads the mission row by row, so memory does not grow with it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from o2exp_ros.mission.reader import COUNTED, Mission
from o2exp_ros.mission.review import Transect
from o2exp_ros.structures.classes import ClassInfo

_NEVER = 2**62


@dataclass(frozen=True)
class Count:
    tracks: int
    max_n: int | None  # none in a mission from before frames were noted
    first_ns: int | None
    sized: int
    median_size: float | None  # metres


def _fates(classes: Sequence[ClassInfo]) -> str:
    return json.dumps([info.counts_as for info in classes])


# Each counted track with the class that it counts as. It takes `_fates` as its first value.
_ANIMALS = f"""
    WITH fates AS MATERIALIZED (SELECT key AS label, value AS class FROM json_each(?1) WHERE value >= 0),
    animals AS (SELECT * FROM tracks JOIN fates USING (label) JOIN sightings ON track = id WHERE {COUNTED})"""


def animals(mission: Mission) -> Iterator[dict[str, Any]]:
    """Each one's columns of `tracks` and `sightings`, and its `class`, in the order of their tracks."""
    rows = mission.rows(f"{_ANIMALS} SELECT * FROM animals ORDER BY id", _fates(mission.classes()))
    names = [column[0] for column in rows.description]
    return (dict(zip(names, row, strict=True)) for row in rows)


def grouped(mission: Mission, *columns: str) -> Iterator[tuple[Any, ...]]:
    """The distinct values of `class` and of these SQL expressions, each with its number of animals."""
    keys = ", ".join(("class", *columns))
    return mission.rows(
        f"{_ANIMALS} SELECT {keys}, count(*) FROM animals GROUP BY {keys}", _fates(mission.classes())
    )


def max_n(mission: Mission, transects: Sequence[Transect]) -> list[list[int | None]]:
    """The most animals of each class in one frame: in the whole mission, then in each transect."""
    classes = mission.classes()
    most = np.zeros((1 + len(transects), len(classes) + 1), int)
    labels = np.full(mission.first_free_track(), len(classes), np.int16)
    for track, label in mission.rows(f"{_ANIMALS} SELECT id, class FROM animals", _fates(classes)):
        labels[track] = label
    for stamp_ns, tracks in mission.rows("SELECT stamp_ns, tracks FROM views"):
        counts = np.bincount(labels[np.frombuffer(tracks, "<i8")], minlength=len(classes) + 1)
        for row in (0, *(n for n, transect in enumerate(transects, 1) if transect.holds(stamp_ns))):
            np.maximum(most[row], counts, out=most[row])
    if mission.rows("SELECT 1 FROM tracks WHERE seconds IS NULL").fetchone():
        return [[None] * len(classes) for _ in most]
    return list(most[:, :-1].tolist())


def count_table(mission: Mission, transects: Sequence[Transect]) -> list[list[Count]]:
    """Each class's count in the whole mission, then in each transect, by where an animal was first seen."""
    fates, table = _fates(mission.classes()), []
    query = f"""{_ANIMALS}, ranked AS (
            SELECT class, first_stamp_ns, size, count(size) OVER own AS sized,
                   row_number() OVER (own ORDER BY size NULLS LAST) AS rank
            FROM animals WHERE first_stamp_ns >= ?2 AND first_stamp_ns < ?3
            WINDOW own AS (PARTITION BY class))
        SELECT class, count(*), min(first_stamp_ns), sized,
               avg(size) FILTER (WHERE 2 * rank - sized IN (0, 1, 2))
        FROM ranked GROUP BY class"""
    for span, most in zip((Transect("", -_NEVER), *transects), max_n(mission, transects), strict=True):
        found = {
            label: facts for label, *facts in mission.rows(query, fates, span.start_ns, span.end_ns or _NEVER)
        }
        rows = (found.get(label, (0, None, 0, None)) for label in range(len(most)))
        table.append([Count(tracks, n, *rest) for (tracks, *rest), n in zip(rows, most, strict=True)])
    return table
