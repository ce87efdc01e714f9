"""How the camera moved between two frames, judged from the pictures."""

import cv2
import numpy as np

from o2exp_ros.structures.frame import fit

_SIDE = 320
_MIN_POINTS, _AGREEING = 10, 0.3
_SPACING, _WINDOW = 28, (16, 16)


def thumbnail(bgr: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(fit(bgr, _SIDE), cv2.COLOR_BGR2GRAY)


def difference(before: np.ndarray, after: np.ndarray) -> float:
    """The mean change between two thumbnails, in grey levels, with sensor noise averaged away."""
    if before.shape != after.shape:
        return np.inf
    return float(np.abs(cv2.blur(before.astype(np.float32) - after, (5, 5))).mean())


def _grid(size_hw: tuple[int, ...]) -> np.ndarray:
    """Points all over the picture. Its strongest corners may be overlay text, which never moves."""
    ys, xs = (np.arange(side % _SPACING / 2 + _SPACING / 2, side, _SPACING) for side in size_hw)
    return np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2).astype(np.float32)


def scene_motion(before: np.ndarray, after: np.ndarray, long_side: int) -> np.ndarray | None:
    """The affine map (2, 3), in a frame's pixels, between two thumbnails; None if they show other scenes."""
    if before.shape != after.shape or min(before.shape) < _SPACING:
        return None
    points = _grid(before.shape)
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points.copy(), winSize=_WINDOW, maxLevel=4
    )
    found = status.ravel().astype(bool)
    if found.sum() >= _MIN_POINTS:
        motion, agree = cv2.estimateAffine2D(
            points[found], moved[found], ransacReprojThreshold=3, maxIters=500
        )
        if motion is not None and agree.sum() >= max(_MIN_POINTS, _AGREEING * len(points)):
            return motion * [1, 1, long_side / _SIDE]
    # Open water has nothing to follow, but then it hardly changes either.
    return np.eye(2, 3) if difference(before, after) < 4 else None
