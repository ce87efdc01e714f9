"""The stored pictures of animals and of the examples that their classes were learned from."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from o2exp_ros.mission.animals import on_animals
from o2exp_ros.mission.reader import EXAMPLE, REMOVED, Mission, frame_path
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import Detections


class Evidence(StrEnum):
    """What a picture is of."""

    ANIMAL = auto()  # one of those that the mission counts
    TAUGHT = auto()
    INHERITED = auto()  # an example from the mission that this one began from


class Picture(NamedTuple):
    key: str  # what `remove` takes: a track's number, or s and a taught sample's
    evidence: Evidence
    score: float


class StoredPicture(NamedTuple):
    jpeg: bytes
    xyxy: Sequence[float]
    path: Path | None = None  # none if it is in the database


_ANIMALS = """
    SELECT class, '' || id AS key, 'animal' AS evidence, coalesce(score, 0) AS score FROM animals
    WHERE id IN (SELECT track FROM crops) OR id IN (SELECT track FROM portraits)
        OR id IN (SELECT track FROM samples)"""
_EXAMPLES = f"""
    SELECT (SELECT class FROM outcomes WHERE label = samples.class) AS counts_as,
           iif(track IS NULL, 's' || id, '' || track) AS key,
           iif(inherited, 'inherited', 'taught'), max(score)
    FROM samples WHERE {EXAMPLE} AND (inherited OR track IS NULL) AND NOT {REMOVED} GROUP BY key"""


def best_pictures(mission: Mission, count: int) -> defaultdict[int, list[Picture]]:
    """Up to `count` for each class: its animals, best first, and then its examples."""
    query = f"""SELECT class, key, evidence, score FROM (
                    SELECT *, row_number() OVER (
                        PARTITION BY class ORDER BY evidence != 'animal', evidence DESC, score DESC, key
                    ) AS rank FROM ({_ANIMALS} UNION ALL {_EXAMPLES})
                ) WHERE rank <= :count ORDER BY class, rank"""
    pictures = defaultdict(list)
    for label, key, evidence, score in on_animals(mission, query, count=count):
        pictures[label].append(Picture(key, Evidence(evidence), score))
    return pictures


def stored_picture(mission: Mission, key: str) -> StoredPicture | None:
    """A track's crop or, from before tracks had crops and for an example, a whole frame."""
    if not (found := re.fullmatch(r"(s?)(\d{1,18})", key)):
        return None
    column, number = "id" if found[1] else "track", int(found[2])
    for table in () if found[1] else ("crops", "portraits"):
        for jpeg, *xyxy in mission.rows(f"SELECT jpeg, x0, y0, x1, y1 FROM {table} WHERE track = ?", number):
            return StoredPicture(jpeg, xyxy)
    query = f"SELECT keyframe, x0, y0, x1, y1 FROM samples WHERE {column} = ? ORDER BY score DESC"
    for keyframe, *xyxy in mission.rows(query, number):
        for jpeg in mission.frames([keyframe]).values():
            return StoredPicture(jpeg, xyxy, frame_path(mission.folder, keyframe))
    return None


def labelled_frames(mission: Mission) -> Iterator[tuple[str, bytes, Detections]]:
    """Each whole frame with a box of some class: a name for it, its JPEG, and its boxes as reviewed.

    A box that was removed or rejected is UNKNOWN.
    """
    pictured = "SELECT track FROM samples UNION SELECT track FROM portraits"
    class_of = dict(
        on_animals(
            mission,
            f"SELECT id, class FROM animals WHERE id IN ({pictured})",
        )
    )
    counts_as = [info.counts_as for info in mission.classes()]

    def boxes(query: str, value: object) -> Detections:
        rows = mission.rows(query, value).fetchall()
        labels = [
            UNKNOWN if removed else class_of.get(track, counts_as[label])
            for track, label, removed, *_ in rows
        ]
        return Detections.labelled(np.array([row[3:] for row in rows], np.float32), np.array(labels))

    query = f"SELECT track, class, {REMOVED}, x0, y0, x1, y1 FROM samples WHERE keyframe = ? AND {EXAMPLE}"
    for (keyframe,) in mission.rows(f"SELECT DISTINCT keyframe FROM samples WHERE {EXAMPLE} ORDER BY 1"):
        for jpeg in mission.frames([keyframe]).values():
            yield frame_path(mission.folder, keyframe).name, jpeg, boxes(query, keyframe)
    query = "SELECT track, class, track IN removed_tracks, x0, y0, x1, y1 FROM portraits WHERE jpeg = ?"
    for (jpeg,) in mission.rows("SELECT DISTINCT jpeg FROM portraits"):
        yield f"portrait_{hashlib.sha256(jpeg).hexdigest()[:12]}.jpg", jpeg, boxes(query, jpeg)
