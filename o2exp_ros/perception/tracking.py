"""Following objects from frame to frame, allowing for the camera's motion."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from o2exp_ros.perception.motion import Motion, moved_boxes
from o2exp_ros.structures.detections import NO_TRACK, Detections, box_iou
from o2exp_ros.structures.table import Table

_MIN_IOU = 0.25
# A track ends once its object has been missed for both of these.
_PATIENCE_FRAMES, _PATIENCE_S = 15, 2.0


@dataclass(frozen=True)
class _Tracks(Table):
    ids: np.ndarray
    xyxy: np.ndarray
    missed: np.ndarray  # (N, 2): frames and seconds since last seen


class Tracker:
    """Matches on place alone, so that a track outlives the update that gives its object a name."""

    def __init__(self, *, first_track: int) -> None:
        self._next = first_track
        self._tracks = _Tracks(np.zeros(0, int), np.zeros((0, 4)), np.zeros((0, 2)))

    @property
    def open_tracks(self) -> np.ndarray:
        return self._tracks.ids

    def track(self, detections: Detections, scene: Motion, seconds: float = 1) -> Detections:
        """The scene has moved so in the `seconds` since the last frame. A blind frame misses nothing."""
        known = self._tracks[:0]
        if scene.affine is not None:
            known = replace(self._tracks, xyxy=moved_boxes(self._tracks.xyxy, scene.affine))

        iou = box_iou(detections.xyxy, known.xyxy)
        rows, columns = linear_sum_assignment(iou * (iou >= _MIN_IOU), maximize=True)
        close = iou[rows, columns] >= _MIN_IOU
        ids = np.full(len(detections), NO_TRACK)
        ids[rows[close]] = known.ids[columns[close]]
        fresh = np.flatnonzero(ids == NO_TRACK)
        ids[fresh] = self._next + np.arange(len(fresh))
        self._next += len(fresh)

        awaited = (known.missed[:, 0] < _PATIENCE_FRAMES) | (known.missed[:, 1] < _PATIENCE_S)
        awaited[columns[close]] = False
        waiting = replace(known, missed=known.missed + np.array([1, seconds]) * (not scene.blind))[awaited]
        self._tracks = _Tracks.joined([_Tracks(ids, detections.xyxy, np.zeros((len(ids), 2))), waiting])
        return replace(detections, tracks=ids)
