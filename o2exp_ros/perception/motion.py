"""How the camera moved between two frames, judged from the pictures."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from o2exp_ros.structures.frame import fit

_SIDE = 320
_MIN_POINTS, _AGREEING = 10, 0.3
_SPACING, _WINDOW = 28, (16, 16)
_MIN_CORRELATION = 0.5
_ALIKE_LIGHT = 0.8  # the ratio of two pictures' means, and of their spreads
_MIN_STEPS, _STEPS_KEPT = 2, 8  # from which the camera's speed is taken
_CLEAR_KEPT, _EVERY = 31, 10
_MAX_BLIND_S, _MAX_DOUBT_S = 10.0, 1.0
_GAP = 3  # times the usual time between frames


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


def _flow(before: np.ndarray, after: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """The affine map (3, 3) near the guess on which enough points agree."""
    points = _grid(before.shape)
    expected = (points @ guess[:2, :2].T + guess[:2, 2]).astype(np.float32)
    inside = ((expected >= 0) & (expected <= after.shape[::-1])).all(1)
    if inside.sum() < _MIN_POINTS:
        return None
    points, expected = points[inside], expected[inside]
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, expected, winSize=_WINDOW, maxLevel=4, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    if (found := status.ravel().astype(bool)).sum() < _MIN_POINTS:
        return None
    motion, agree = cv2.estimateAffine2D(points[found], moved[found], ransacReprojThreshold=3, maxIters=500)
    if motion is None or agree.sum() < max(_MIN_POINTS, _AGREEING * len(points)):
        return None
    return np.vstack([motion, [0, 0, 1]])


def _detail(grey: np.ndarray) -> np.ndarray:
    """Without overlay text and particles, which are thinner than the median's window."""
    pixels = cv2.medianBlur(grey, 5).astype(np.float32)
    return pixels - cv2.blur(pixels, (21, 21))


def _contrast(detail: np.ndarray) -> float:
    """Of most of the picture."""
    return float(np.median(np.abs(detail[::3, ::3])))


def _levelled(grey: np.ndarray) -> np.ndarray:
    """The same whatever the light and the haze."""
    detail = _detail(grey)
    return (detail / max(2 * _contrast(detail), 0.2)).clip(-2.5, 2.5)


def _shift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The likeliest shift (3, 3), of any size, between two levelled pictures."""
    padded = [
        np.pad(half, [(0, side) for side in half.shape]) for half in (before[::2, ::2], after[::2, ::2])
    ]
    (x, y), _ = cv2.phaseCorrelate(padded[0], padded[1])
    return np.array([[1, 0, 2 * x], [0, 1, 2 * y], [0, 0, 1]])


def _search(before: np.ndarray, after: np.ndarray, expected: np.ndarray | None) -> np.ndarray | None:
    """The map (3, 3) between pictures that may lie far apart or be lit differently, if they then match."""
    before, after = _levelled(before), _levelled(after)
    greys = [(128 + 50 * levelled).astype(np.uint8) for levelled in (before, after)]
    for guess in [_shift(before, after)] if expected is None else [expected, _shift(before, after)]:
        if (motion := _flow(greys[0], greys[1], guess)) is not None:
            warped = cv2.warpAffine(before, motion[:2], after.shape[::-1])
            if correlation(warped, after * (warped != 0)) > _MIN_CORRELATION:
                return motion
    return None


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float((a * b).sum() / max(np.sqrt((a * a).sum() * (b * b).sum()), 1e-6))


def _is_lit_alike(before: np.ndarray, after: np.ndarray) -> bool:
    """Optical flow takes a change of light for motion."""
    levels = np.ravel([cv2.meanStdDev(before), cv2.meanStdDev(after)]).reshape(2, 2) + 1
    return bool((levels.min(0) > _ALIKE_LIGHT * levels.max(0)).all())


def _is_spoilt(picture: np.ndarray, clear: np.ndarray) -> bool:
    """Black, hazy or washed out, beside an earlier picture."""
    return bool(
        _contrast(_detail(picture)) < 0.5 * _contrast(_detail(clear))
        or np.mean(picture > 240) > np.mean(clear > 240) + 0.2
    )


def moved_boxes(xyxy: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """They stay upright, and grow only with the zoom."""
    ends = xyxy.reshape(-1, 2, 2)
    centre = ends.mean(1) @ affine[:, :2].T + affine[:, 2]
    half = (ends[:, 1] - ends[:, 0]) / 2 * np.linalg.norm(affine[:, :2], axis=1)
    return np.hstack([centre - half, centre + half])


class Motion(NamedTuple):
    affine: np.ndarray | None  # (2, 3) in the frame's pixels, since the last frame; None after a cut
    blind: bool = False  # the picture shows too little, so the camera is taken to have moved as before


class MotionEstimator:
    """Follows the scene through spoilt frames and gaps. Among stills, a picture of another scene is a cut."""

    def __init__(self) -> None:
        self._previous = np.zeros((0, 0), np.uint8)
        self._clear: deque[np.ndarray] = deque(maxlen=_CLEAR_KEPT)  # the scene's pictures, but for blind ones
        self._assumed, self._blind_s = np.eye(3), 0.0  # since the last of those
        self._steps: deque[tuple[np.ndarray, float]] = deque(
            maxlen=_STEPS_KEPT
        )  # measured, with their seconds

    def __call__(
        self, small: np.ndarray, seconds: float, long_side: int, *, is_still: bool = False
    ) -> Motion:
        """`small` is the thumbnail of a frame with this longer side, taken `seconds` after the last."""
        step, blind = None, False
        if small.shape == self._previous.shape and min(small.shape) >= _SPACING:
            step, blind = self._step(small, seconds, is_still)
        if step is None:
            self._steps.clear()
            self._clear.clear()
        if step is not None and blind:
            self._assumed, self._blind_s = step @ self._assumed, self._blind_s + seconds
        else:
            self._clear.append(small)
            self._assumed, self._blind_s = np.eye(3), 0.0
        self._previous = small
        return Motion(None if step is None else step[:2] * [1, 1, long_side / _SIDE], blind)

    def _expected(self, seconds: float) -> np.ndarray | None:
        if len(self._steps) < _MIN_STEPS:
            return None
        shifts, spans = zip(*self._steps, strict=True)
        expected = np.eye(3)
        expected[:2, 2] = np.sum(shifts, 0) / sum(spans) * seconds
        return expected

    def _measured(self, small: np.ndarray, expected: np.ndarray | None, is_still: bool) -> np.ndarray | None:
        if is_still and expected is None:  # a place may be photographed again long after, with other animals
            return _flow(self._previous, small, np.eye(3))
        if self._blind_s and expected is not None:
            if (whole := _search(self._clear[-1], small, expected @ self._assumed)) is not None:
                return whole @ np.linalg.inv(self._assumed)
            return _search(self._previous, small, expected)
        if (
            _is_lit_alike(self._previous, small)
            and (step := _flow(self._previous, small, np.eye(3))) is not None
        ):
            return step
        return _search(self._previous, small, expected)

    def _step(self, small: np.ndarray, seconds: float, is_still: bool) -> tuple[np.ndarray | None, bool]:
        expected = self._expected(seconds)
        if (step := self._measured(small, expected, is_still)) is not None:
            if not self._blind_s:
                centre = np.array([*small.shape[::-1], 2]) / 2
                self._steps.append(((step @ centre - centre)[:2], seconds))
            return step, False
        if expected is not None and self._blind_s <= _MAX_BLIND_S:
            # A picture may fade over many frames, none of which is much worse than the last.
            if any(_is_spoilt(small, clear) for clear in list(self._clear)[::-_EVERY]):
                return expected, True
            # After spoilt pictures or a gap, too little of the earlier scene may be left to match.
            usual = np.median([span for _, span in self._steps])
            if seconds > _GAP * usual or _is_spoilt(self._previous, small):
                return expected, False
            # A video is far more often smeared for a moment than cut.
            if usual < _MAX_DOUBT_S / 2 and self._blind_s + seconds < _MAX_DOUBT_S:
                return expected, True
            if self._blind_s:
                return expected, False
        # Open water has nothing to follow, but then it hardly changes either.
        return np.eye(3) if difference(self._previous, small) < 4 else None, False
