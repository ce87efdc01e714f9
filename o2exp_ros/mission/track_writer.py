"""Writing a batch of frames, and what they add to each track, in the caller's transaction."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from o2exp_ros.config.settings import CameraSettings
from o2exp_ros.geometry.camera import Camera
from o2exp_ros.geometry.projection import PLACE, places, seabed_ranges
from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.mission.embeddings import store_embedding
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import NO_TRACK, Detections
from o2exp_ros.structures.observation import Observation
from o2exp_ros.structures.samples import PORTRAITS_PER_CLASS, Keyframe

_EDGE = 0.005  # of the frame
_MAX_GAP_S = 1.0  # the most that the time between two frames adds to a track's
_SIGHTING = ("merit", "frame", "score", "x0", "y0", "x1", "y1", *(f"seabed_{name}" for name in PLACE), "size")
# SQLite stores NaN as NULL.
_ADD_FRAME = f"""
    INSERT INTO frames (recording, number, stamp_ns, fingerprint, image, width, height,
                        {", ".join(VehicleState._fields)})
    VALUES (?, ?, ?, ?, nullif(?, ''), ?, ?{", ?" * len(VehicleState._fields)})"""
_ADD_DETECTION = (
    f"INSERT INTO detections VALUES (?, ?, ?, nullif(?, {NO_TRACK}), nullif(?, {UNKNOWN}), ?, ?, ?, ?, ?)"
)
_ADD_TO_TRACK = """
    INSERT INTO tracks (id, recording, first_stamp_ns, seconds, weight) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET seconds = seconds + excluded.seconds, weight = weight + excluded.weight"""
_ADD_EVIDENCE = (
    "INSERT INTO evidence VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET weight = weight + excluded.weight"
)
_NOTE_SIGHTING = f"""
    UPDATE tracks SET ({", ".join(_SIGHTING)}) = ({", ".join("?" * len(_SIGHTING))})
    WHERE id = ? AND recording = ? AND ?1 > coalesce(merit, -1)"""
_NOTE_CROP = """
    INSERT OR REPLACE INTO crops SELECT ?, ?, ?, ?, ?, ?, ?, ?
    WHERE ?2 > coalesce((SELECT merit FROM crops WHERE track = ?1), -1)"""


class Crop(NamedTuple):
    merit: float
    frame: int | None  # none if its frame was not recorded
    xyxy: list[float]  # of the object, in the crop
    jpeg: bytes
    embedder: str
    embedding: np.ndarray


@dataclass
class _Track:
    recording: int
    first_stamp_ns: int
    seconds: float = 0
    weights: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))  # scores, by label
    sighting: list[float] = field(default_factory=lambda: [-1])


class TrackWriter:
    """A row of `detections` stands for a run of frames that show one track as one class, up to a batch long.

    So the boxes are thinned in time, and yet it is known which tracks each frame showed.
    """

    def __init__(self, mission: MissionWriter) -> None:
        self._mission = mission
        self._tracks: dict[int, _Track] = {}
        self._detections: list[list[float]] = []
        self._runs: dict[tuple[int, int], list[float]] = {}  # those that reach the last frame

    def add(
        self, recording: int, observation: Observation, previous: Observation | None, camera: CameraSettings
    ) -> int:
        """Returns the frame's id. `previous` is the frame that the detector saw before it."""
        info, found = observation.frame, observation.found
        facts = (
            recording,
            info.number,
            info.stamp_ns,
            info.fingerprint,
            info.image,
            *info.size_wh,
            *info.vehicle,
        )
        frame = cast(int, self._mission.rows(_ADD_FRAME, *facts).lastrowid)
        self._add_detections(frame, Detections.joined([found, observation.weak]))
        # A stall counts as time in view only for an object that is there before it and after it.
        period, gap = info.period_ns / 1e9, (info.clock_ns - previous.frame.clock_ns) / 1e9 if previous else 0
        stayed = set(previous.found.tracks.tolist()) if previous and gap > 0 else set()
        sightings = _sightings(frame, observation, Camera(camera, info.calibration)).tolist()
        for number, label, score, sighting in zip(
            found.tracks.tolist(), found.labels.tolist(), found.scores.tolist(), sightings, strict=True
        ):
            track = self._tracks.setdefault(number, _Track(recording, info.stamp_ns))
            track.seconds += min(gap if number in stayed else period, _MAX_GAP_S)
            track.weights[label] += score
            if sighting[0] > track.sighting[0]:
                track.sighting = sighting
        return frame

    def _add_detections(self, frame: int, found: Detections) -> None:
        earlier, self._runs = self._runs, {}
        columns = (found.tracks, found.labels, found.scores, found.xyxy.round().astype(int))
        for number, (track, label, score, xyxy) in enumerate(
            zip(*(c.tolist() for c in columns), strict=True)
        ):
            if (run := earlier.get((track, label))) is None:
                self._detections.append(run := [frame, number, 0, track, label, score, *xyxy])
            run[2] += 1
            if track != NO_TRACK:
                self._runs[track, label] = run

    def add_portrait(self, portrait: Keyframe) -> None:
        shown, rows = portrait.samples, self._mission.rows
        columns = (c.tolist() for c in (shown.tracks, shown.labels, shown.scores, shown.xyxy))
        for track, label, score, xyxy in zip(*columns, strict=True):
            rows(
                "INSERT OR REPLACE INTO portraits VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                track,
                label,
                score,
                *xyxy,
                portrait.jpeg,
            )
            spare = "SELECT track FROM portraits WHERE class = ? ORDER BY score DESC LIMIT -1 OFFSET ?"
            rows(f"DELETE FROM portraits WHERE track IN ({spare})", label, PORTRAITS_PER_CLASS)

    def finish(self, crops: Mapping[int, Crop]) -> list[int]:
        """Write it all, with the crops of the tracks that it has seen. Returns those tracks."""
        write, tracks = self._mission.write_many, self._tracks.items()
        write(_ADD_DETECTION, self._detections)
        write(
            _ADD_TO_TRACK,
            ((n, t.recording, t.first_stamp_ns, t.seconds, sum(t.weights.values())) for n, t in tracks),
        )
        write(
            _ADD_EVIDENCE,
            ((n, *vote) for n, track in tracks for vote in track.weights.items() if vote[0] != UNKNOWN),
        )
        write(_NOTE_SIGHTING, ((*track.sighting, n, track.recording) for n, track in tracks))
        for track in sorted(self._tracks.keys() & crops.keys()):
            crop = crops[track]
            if self._mission.rows(_NOTE_CROP, track, crop.merit, crop.frame, *crop.xyxy, crop.jpeg).rowcount:
                self._mission.rows("DELETE FROM embeddings WHERE track = ?", track)  # of the last crop
                store_embedding(self._mission, track, crop.embedder, crop.embedding)
        return list(self._tracks)


def _sightings(frame: int, observation: Observation, camera: Camera) -> np.ndarray:
    """The columns of _SIGHTING for each box."""
    found, size_wh, vehicle = observation.found, observation.frame.size_wh, observation.frame.vehicle
    corners = camera.rays(found.xyxy.reshape(-1, 2), size_wh).reshape(-1, 2, 3)
    rays, forward = corners.mean(1), camera.settings.forward
    size = seabed_ranges(vehicle, rays, forward) * np.abs(corners[:, 1] - corners[:, 0]).max(1)
    # The best sighting has a place, then shows the whole animal, then has the highest score.
    whole = (np.abs(found.xyxy / np.tile(size_wh, 2) - 0.5) < 0.5 - _EDGE).all(1)
    merit, frames = 2 * np.isfinite(size) + whole + found.scores, np.full(len(found), frame)
    placed = places(vehicle, rays, forward)
    return np.column_stack([merit, frames, found.scores, found.xyxy, placed, np.where(whole, size, np.nan)])
