"""Choosing the frames that show each class best."""

from collections import defaultdict

import cv2
import numpy as np

from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import Frame
from o2exp_ros.structures.samples import PORTRAITS_PER_CLASS, Keyframe, Samples

_BETTER = 0.02  # in score
_INTERVAL_NS = 500_000_000


class Portraitist:
    """Takes a frame when it holds one of a class's best animals so far, which happens ever less often."""

    def __init__(self) -> None:
        self._best: dict[int, dict[int, float]] = defaultdict(dict)  # by label, then by track
        self._taken_ns = 0

    def _is_among_the_best(self, label: int, track: int, score: float) -> bool:
        best = self._best[label]
        weakest = min(best, key=best.__getitem__) if len(best) >= PORTRAITS_PER_CLASS else None
        rival = track if track in best else weakest
        if rival is not None and score < best[rival] + _BETTER:
            return False
        best.pop(track if rival is None else rival, None)
        best[track] = score
        return True

    def take(self, frame: Frame, found: Detections) -> Keyframe | None:
        if 0 < frame.stamp_ns - self._taken_ns < _INTERVAL_NS:
            return None
        found = found[(found.labels >= 0) & found.is_whole(frame.bgr)]
        rows = zip(found.labels.tolist(), found.tracks.tolist(), found.scores.tolist(), strict=True)
        if not len(found := found[np.array([self._is_among_the_best(*row) for row in rows], bool)]):
            return None
        self._taken_ns, unstored = frame.stamp_ns, np.zeros(len(found), np.int64)
        shown = Samples(
            unstored, unstored, found.tracks, found.labels, found.scores, found.xyxy, found.xyxy[:, :0]
        )
        return Keyframe(frame.stamp_ns, cv2.imencode(".jpg", frame.bgr)[1].tobytes(), shown)
