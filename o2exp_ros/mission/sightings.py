"""What the mission notes of a frame's detections: each track's label, and its best view."""

import sqlite3
from dataclasses import dataclass

import numpy as np

from o2exp_ros.geometry.camera import Camera
from o2exp_ros.geometry.projection import PLACE, places, seabed_ranges
from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.samples import PORTRAITS_PER_CLASS, Keyframe

_EDGE = 0.005  # of the frame
_COLUMNS = (
    *("track", "stamp_ns", "score", "merit", "x0", "y0", "x1", "y1"),
    *VehicleState._fields,
    *(f"seabed_{name}" for name in PLACE),
    "size",
)
# SQLite stores NaN as NULL.
_NOTE_SIGHTING = f"""
    INSERT OR REPLACE INTO sightings ({", ".join(_COLUMNS)}) SELECT {", ".join("?" * len(_COLUMNS))}
    WHERE ?4 > coalesce((SELECT merit FROM sightings WHERE track = ?1), -1)"""
# A running majority vote (Boyer and Moore), so that one wrong frame does not rename a track.
_NOTE_TRACK = """
    INSERT INTO tracks VALUES (?, ?, ?, 1, ?) ON CONFLICT (id) DO UPDATE SET
        seconds = seconds + excluded.seconds,
        label = iif(lead = 0, excluded.label, label),
        lead = lead + iif(lead = 0 OR label = excluded.label, 1, -1)"""


@dataclass(frozen=True)
class Sighted:
    """One frame's detections."""

    stamp_ns: int
    found: Detections
    size_wh: tuple[int, int]
    vehicle: VehicleState
    previous_ns: int = 0  # the stamp of the frame before

    @property
    def seconds(self) -> float:
        """The time that the frame stands for."""
        return min(gap / 1e9, 1) if self.previous_ns and (gap := self.stamp_ns - self.previous_ns) > 0 else 1


class Notebook:
    """Writes within its caller's transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._in_view: tuple[int, set[int]] = (0, set())  # the second, and the tracks last noted together

    def note(self, frame: Sighted, camera: Camera) -> None:
        second, vehicle, found = frame.stamp_ns // 10**9, frame.vehicle, frame.found
        state = (second, vehicle.depth, vehicle.east, vehicle.north)
        self._db.execute("INSERT OR IGNORE INTO states VALUES (?, ?, ?, ?)", state)
        if not len(found):
            return
        tracks = found.tracks.tolist()
        votes = zip(tracks, found.labels.tolist(), strict=True)
        self._db.executemany(_NOTE_TRACK, [(n, frame.stamp_ns, label, frame.seconds) for n, label in votes])
        rows = zip(tracks, _facts(frame, camera).tolist(), strict=True)
        self._db.executemany(_NOTE_SIGHTING, [(n, frame.stamp_ns, *row) for n, row in rows])
        # For MaxN. A frame that shows no more than the last one cannot be the fullest.
        if second != self._in_view[0] or not self._in_view[1].issuperset(tracks):
            self._in_view = second, set(tracks)
            self._db.execute(
                "INSERT INTO views VALUES (?, ?)", (frame.stamp_ns, found.tracks.astype("<i8").tobytes())
            )

    def keep_portraits(self, portraits: Keyframe) -> None:
        shown = portraits.samples
        for track, label, score, xyxy in zip(
            shown.tracks.tolist(),
            shown.labels.tolist(),
            shown.scores.tolist(),
            shown.xyxy.tolist(),
            strict=True,
        ):
            insert = "INSERT OR REPLACE INTO portraits VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            self._db.execute(insert, (track, label, score, *xyxy, portraits.jpeg))
            spare = "SELECT track FROM portraits WHERE label = ? ORDER BY score DESC LIMIT -1 OFFSET ?"
            self._db.execute(f"DELETE FROM portraits WHERE track IN ({spare})", (label, PORTRAITS_PER_CLASS))


def _facts(frame: Sighted, camera: Camera) -> np.ndarray:
    """Each box's columns, from `score` on."""
    found, vehicle, forward = frame.found, frame.vehicle, camera.settings.forward
    corners = camera.rays(found.xyxy.reshape(-1, 2), frame.size_wh).reshape(-1, 2, 3)
    rays = corners.mean(1)
    placed = places(vehicle, rays, forward)
    size = seabed_ranges(vehicle, rays, forward) * np.abs(corners[:, 1] - corners[:, 0]).max(1)
    shares = found.xyxy / np.tile(frame.size_wh, 2)
    # The best view has a place, then shows the whole animal, then has the highest score.
    whole = (np.abs(shares - 0.5) < 0.5 - _EDGE).all(1)
    merit = 2 * np.isfinite(size) + whole + found.scores
    states = np.tile(vehicle, (len(found), 1))
    return np.column_stack([found.scores, merit, shares, states, placed, np.where(whole, size, np.nan)])
