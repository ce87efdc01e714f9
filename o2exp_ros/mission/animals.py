"""Which tracks are animals, and of what class. Every count, card, report and export is a query on these."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.mission.reader import Mission
from o2exp_ros.structures.classes import UNKNOWN

MIN_SECONDS = 0.15  # a shorter track is a flicker
_MIN_SHARE = 0.2  # of a track's summed scores; the rest may be `unknown`, which is no rival name
_NEVER = 2**62
_ROWS_AT_ONCE = 20_000

_LABELLED = f"""
    labelled AS NOT MATERIALIZED (SELECT *, coalesce(
        (SELECT pool FROM evidence CROSS JOIN pools USING (class) WHERE track = tracks.id GROUP BY pool
         HAVING sum(weight) >= {_MIN_SHARE} * tracks.weight ORDER BY sum(weight) DESC, pool LIMIT 1),
        (SELECT class FROM assignments WHERE track = tracks.id AND class IN (SELECT class FROM pools)
         ORDER BY model DESC LIMIT 1)
    ) AS label FROM tracks)"""
_WITH = f"""
    WITH pools AS MATERIALIZED (
        SELECT key AS class, value AS pool FROM json_each(:pools) WHERE value NOT NULL),
    outcomes AS MATERIALIZED (
        SELECT key AS label, value AS class FROM json_each(:counts_as) WHERE value >= 0),
    {_LABELLED},
    counted AS NOT MATERIALIZED (
        SELECT * FROM labelled WHERE coalesce(seconds, 1) >= {MIN_SECONDS} AND id NOT IN removed_tracks),
    animals AS NOT MATERIALIZED (SELECT counted.*, class FROM counted CROSS JOIN outcomes USING (label))"""


def _pools(mission: Mission, void: Collection[int]) -> str:
    """For each class, the one that its evidence speaks for: merged classes pool theirs."""
    pools = (info.id if info.merged_into is None else info.merged_into for info in mission.classes())
    return json.dumps([None if pool in void else pool for pool in pools])


def on_animals(mission: Mission, query: str, **values: object) -> sqlite3.Cursor:
    """The query may use `animals`: each counted track that has a class, and the `class` it counts as."""
    counts_as = json.dumps([info.counts_as for info in mission.classes()])
    given = {"pools": _pools(mission, mission.orphaned()), "counts_as": counts_as} | values
    return mission.rows(f"{_WITH} {query}", **given)


class Scope(NamedTuple):
    """A part of a mission; by default all of it. A track belongs to the part in which it was first seen."""

    recording: int | None = None
    start_ns: int = -_NEVER
    end_ns: int | None = None

    @property
    def values(self) -> dict[str, int | None]:
        return {
            "recording": self.recording,
            "start": self.start_ns,
            "end": _NEVER if self.end_ns is None else self.end_ns,
        }


def _within(stamp: str) -> str:
    return f"recording = coalesce(:recording, recording) AND {stamp} >= :start AND {stamp} < :end"


@dataclass(frozen=True)
class Count:
    tracks: int = 0
    first_ns: int | None = None
    sized: int = 0
    median_size: float | None = None  # metres
    max_n: int | None = None  # none for footage from before frames were noted


def class_counts(mission: Mission, scope: Scope | None = None) -> list[Count]:
    """Each class's tracks and first stamp. A merged class's go to the one that it joined."""
    query = f"""SELECT class, count(*), min(first_stamp_ns) FROM animals
                WHERE {_within("first_stamp_ns")} GROUP BY class"""
    found = {
        label: Count(*facts) for label, *facts in on_animals(mission, query, **(scope or Scope()).values)
    }
    return [found.get(info.id, Count()) for info in mission.classes()]


def unknown_count(mission: Mission) -> int:
    return int(on_animals(mission, "SELECT count(*) FROM counted WHERE label IS NULL").fetchone()[0])


def unsampled_tracks(mission: Mission, label: int) -> list[int]:
    """Those that this class has, or had before it was rolled back."""
    query = """SELECT id FROM labelled
               WHERE label = :label AND id NOT IN (SELECT track FROM samples WHERE track NOT NULL)"""
    pools = _pools(mission, set(mission.orphaned()) - {label})
    return [track for (track,) in on_animals(mission, query, label=label, pools=pools)]


def _batches(rows: sqlite3.Cursor) -> Iterator[np.ndarray]:
    """Columns of whole numbers, a few rows at a time."""
    while batch := rows.fetchmany(_ROWS_AT_ONCE):
        yield np.array(batch, np.int64).T


def max_n(mission: Mission, scope: Scope) -> list[int | None]:
    """The most of the scope's animals of each class that one of its frames shows."""
    most, values = [0] * len(mission.classes()), scope.values
    unnoted = "SELECT 1 FROM tracks WHERE seconds IS NULL AND recording = coalesce(?, recording)"
    if mission.value(unnoted, scope.recording):
        return [None] * len(most)
    class_of = np.full(mission.first_free_track(), UNKNOWN, np.int16)
    own = f"SELECT id, class FROM animals WHERE {_within('first_stamp_ns')}"
    for tracks, labels in _batches(on_animals(mission, own, **values)):
        class_of[tracks] = labels
    is_within = np.zeros(2 + (mission.value("SELECT max(id) FROM frames") or 0), bool)
    for (frames,) in _batches(mission.rows(f"SELECT id FROM frames WHERE {_within('stamp_ns')}", **values)):
        is_within[frames] = True
    changes = {
        label: np.zeros(len(is_within), np.int16) for label in np.unique(class_of[class_of >= 0]).tolist()
    }
    runs = "SELECT track, frame, frames FROM detections WHERE frame BETWEEN ? AND ? AND track NOT NULL"
    first_frame, last_frame = int(is_within.argmax()), len(is_within) - 1 - int(is_within[::-1].argmax())
    for tracks, starts, lengths in _batches(mission.rows(runs, first_frame, last_frame)):
        for label, change in changes.items():
            rows = class_of[tracks] == label
            np.add.at(change, starts[rows], 1)
            np.add.at(change, (starts + lengths)[rows], -1)
    for label, change in changes.items():
        most[label] = int(change.cumsum(dtype=np.int16)[is_within].max(initial=0))
    return [*most]


def count_table(mission: Mission, scopes: Sequence[Scope]) -> list[list[Count]]:
    """All the figures of each class, in each scope."""
    sizes = f""", ranked AS (
            SELECT class, size, count(*) OVER own AS sized, row_number() OVER (own ORDER BY size) AS rank
            FROM animals WHERE size NOT NULL AND {_within("first_stamp_ns")}
            WINDOW own AS (PARTITION BY class))
        SELECT class, sized, avg(size) FROM ranked WHERE 2 * rank - sized IN (0, 1, 2) GROUP BY class"""
    table = []
    for scope in scopes:
        most = max_n(mission, scope)
        counts = [replace(c, max_n=n) for c, n in zip(class_counts(mission, scope), most, strict=True)]
        for label, sized, median in on_animals(mission, sizes, **scope.values):
            counts[label] = replace(counts[label], sized=sized, median_size=median)
        table.append(counts)
    return table


def animals(mission: Mission) -> Iterator[dict[str, Any]]:
    """Each one's `class` and columns of `tracks`, and those of the frame of its best sighting."""
    frame = ", ".join(("number", "stamp_ns", "image", "width", *VehicleState._fields))
    query = (
        f"SELECT animals.*, {frame} FROM animals CROSS JOIN frames ON frames.id = frame ORDER BY animals.id"
    )
    rows = on_animals(mission, query)
    names = [column[0] for column in rows.description]
    return (dict(zip(names, row, strict=True)) for row in rows)
