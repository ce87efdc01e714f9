"""Choosing the whole frames that show each class best, from which data sets are exported."""

from collections import defaultdict

import cv2
import numpy as np

from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import size_of
from o2exp_ros.structures.samples import PORTRAITS_PER_CLASS, Keyframe, Role, Samples

_BETTER = 0.02  # in score
_INTERVAL_NS = 500_000_000


class PortraitSelector:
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

    def take(self, bgr: np.ndarray, stamp_ns: int, found: Detections) -> Keyframe | None:
        if 0 < stamp_ns - self._taken_ns < _INTERVAL_NS:
            return None
        found = found[(found.labels >= 0) & found.is_whole(size_of(bgr))]
        rows = zip(found.labels.tolist(), found.tracks.tolist(), found.scores.tolist(), strict=True)
        if not len(found := found[np.array([self._is_among_the_best(*row) for row in rows], bool)]):
            return None
        self._taken_ns, shown = stamp_ns, Samples.of(found, Role.OBJECT, found.xyxy[:, :0])
        return Keyframe(stamp_ns, cv2.imencode(".jpg", bgr)[1].tobytes(), shown)
