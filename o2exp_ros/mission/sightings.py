"""What the mission notes of a frame's detections: each track's label, and its best view."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from o2exp_ros.camera import Camera
from o2exp_ros.detections import Detections
from o2exp_ros.placing import PLACE, places
from o2exp_ros.vehicle import VehicleState

_EDGE = 0.005  # of the frame
_COLUMNS = (
    *("track", "stamp_ns", "score", "merit", "x0", "y0", "x1", "y1"),
    *VehicleState._fields,
    *(f"seabed_{name}" for name in PLACE),
)
# SQLite stores NaN as NULL.
_NOTE_SIGHTING = f"""
    INSERT OR REPLACE INTO sightings ({", ".join(_COLUMNS)}) SELECT {", ".join("?" * len(_COLUMNS))}
    WHERE ?4 > coalesce((SELECT merit FROM sightings WHERE track = ?1), -1)"""
# A running majority vote (Boyer and Moore), so that one wrong frame does not rename a track.
_NOTE_TRACK = """
    INSERT INTO tracks VALUES (?, ?, ?, 1) ON CONFLICT (id) DO UPDATE SET
        label = iif(lead = 0, excluded.label, label),
        lead = lead + iif(lead = 0 OR label = excluded.label, 1, -1)"""


@dataclass(frozen=True)
class Sighted:
    """One frame's detections."""

    stamp_ns: int
    found: Detections
    size_wh: tuple[int, int]
    vehicle: VehicleState


def note(db: sqlite3.Connection, frames: Sequence[Sighted], camera: Camera) -> None:
    for frame in (frame for frame in frames if len(frame.found)):
        found, tracks = frame.found, frame.found.tracks.tolist()
        rays = camera.rays(found.xyxy.reshape(-1, 2, 2).mean(1), frame.size_wh)
        placed = places(frame.vehicle, rays, camera.settings.forward)
        shares = found.xyxy / np.tile(frame.size_wh, 2)
        # The best view has a place, then shows the whole animal, then has the highest score.
        whole = (np.abs(shares - 0.5) < 0.5 - _EDGE).all(1)
        merit = 2 * np.isfinite(placed).any(1) + whole + found.scores
        rows = np.column_stack([found.scores, merit, shares, np.tile(frame.vehicle, (len(found), 1)), placed])
        labels, stamp_ns = found.labels.tolist(), frame.stamp_ns
        db.executemany(_NOTE_TRACK, [(n, stamp_ns, label) for n, label in zip(tracks, labels, strict=True)])
        db.executemany(
            _NOTE_SIGHTING, [(n, stamp_ns, *row) for n, row in zip(tracks, rows.tolist(), strict=True)]
        )
