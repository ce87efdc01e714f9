"""What is not part of the scene: the gripper, the tether, text drawn over the picture."""

from collections import deque

import cv2
import numpy as np

from o2exp_ros.perception.motion import correlation
from o2exp_ros.structures.detections import box_iou
from o2exp_ros.structures.frame import fit

_EARLIER_VIEWS = 4
_QUARTERS = np.array([[1, 1], [3, 1], [1, 3], [3, 3]]) / 4
_MOVED = 0.05  # of the frame's longer side
_MOVES_KEPT, _SAME_PLACE_IOU = 12, 0.6
_SAME_DETAIL = 0.35  # correlation


def _detail(bgr: np.ndarray) -> np.ndarray:
    """Edges only, at half the size: the lights' glow stays fixed too."""
    half = fit(bgr, max(bgr.shape[:2]) // 2)
    return cv2.subtract(half, cv2.blur(half, (5, 5)), dtype=cv2.CV_32F)


class StaticFilter:
    """Finds what looks the same, in the same place, as before the scene moved."""

    def __init__(self) -> None:
        # The detail of earlier frames, each with the scene's motion (3, 3) since; after a cut that is NaN.
        self._earlier: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_EARLIER_VIEWS)
        self._bgr = np.zeros((0, 0, 3), np.uint8)
        self._places = np.zeros((0, 5))  # of fixtures, which a busy background can drown, and moves since

    def follow(self, bgr: np.ndarray, motion: np.ndarray | None) -> None:
        """Call it with each frame and the scene's motion since the last."""
        if bgr.shape != self._bgr.shape:
            self._earlier.clear()
            self._places = self._places[:0]
        self._bgr = bgr
        for _, since in self._earlier:
            since[:2] = np.nan if motion is None else motion @ since
        if not self._earlier or self._moved(self._earlier[-1][1], _QUARTERS * bgr.shape[1::-1]).any():
            self._earlier.append((_detail(bgr), np.eye(3)))
            self._places[:, 4] += 1
            self._places = self._places[self._places[:, 4] <= _MOVES_KEPT]  # it may have been a followed fish

    def _moved(self, since: np.ndarray, xy: np.ndarray) -> np.ndarray:
        travel = np.linalg.norm(xy @ since[:2, :2].T + since[:2, 2] - xy, axis=1)
        return ~(travel < _MOVED * max(self._bgr.shape))

    def among(self, xyxy: np.ndarray) -> np.ndarray:
        """Which of the latest frame's boxes are fixtures."""
        now, centres = _detail(self._bgr), xyxy.reshape(-1, 2, 2).mean(1)
        windows = [np.s_[y0:y1, x0:x1] for x0, y0, x1, y1 in (xyxy // 2).astype(int).clip(0).tolist()]
        same, views = np.zeros(len(xyxy)), np.zeros(len(xyxy))
        for then, since in self._earlier:
            if (moved := self._moved(since, centres)).any():
                same += moved & [correlation(now[window], then[window]) > _SAME_DETAIL for window in windows]
                views += moved
        fixed = xyxy[2 * same > views]
        others = self._places[box_iou(self._places[:, :4], fixed).max(1, initial=0) <= _SAME_PLACE_IOU]
        self._places = np.vstack([others, np.pad(fixed, ((0, 0), (0, 1)))])
        return box_iou(xyxy, self._places[:, :4]).max(1, initial=0) > _SAME_PLACE_IOU
