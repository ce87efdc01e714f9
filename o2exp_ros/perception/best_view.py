"""Choosing each track's best view, and cutting it from the source's picture."""

from dataclasses import replace

import cv2
import numpy as np

from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import size_of
from o2exp_ros.structures.observation import Observation

_BETTER, _MUCH_BETTER = 0.05, 0.5  # in merit
_INTERVAL_NS = 500_000_000  # between views that are only a little better
_CONTEXT = 1.2
_RECENT_TRACKS = 1000
_QUALITY = (10, 80)  # of the JPEGs, with no credit left and with half of it
_CREDIT_BYTES, _BYTES_PER_S = 100e6, 35e3  # 350 MB in two hours


class BestViewSelector:
    """A view of the whole object is better than one that the frame's edge cuts; then a higher score is."""

    def __init__(self) -> None:
        self._best: dict[int, tuple[float, int]] = {}  # by track: the merit, and when it was taken

    def _is_better(self, track: int, merit: float, clock_ns: int) -> bool:
        best, taken_ns = self._best.get(track, (-1.0, 0))
        if merit < best + (_MUCH_BETTER if abs(clock_ns - taken_ns) < _INTERVAL_NS else _BETTER):
            return False
        self._best[track] = merit, clock_ns
        return True

    def select(
        self, found: Detections, size_wh: tuple[int, int], clock_ns: int
    ) -> tuple[Detections, np.ndarray]:
        """The detections that are their tracks' best so far, and their merits."""
        merits = found.scores + found.is_whole(size_wh)
        rows = zip(found.tracks.tolist(), merits.tolist(), strict=True)
        chosen = np.array([self._is_better(track, merit, clock_ns) for track, merit in rows], bool)
        return found[chosen], merits[chosen]

    def keep_only(self, tracks: np.ndarray) -> None:
        self._best = {track: self._best[track] for track in tracks.tolist() if track in self._best}


class CropBudget:
    """A dive so dense that its crops would fill the disk gets coarser JPEGs, but no fewer pixels."""

    def __init__(self) -> None:
        self._credit, self._clock_ns = _CREDIT_BYTES, 0
        self._sizes: dict[int, int] = {}  # of the crops that may yet be replaced, by track

    @property
    def quality(self) -> int:
        return round(np.interp(self._credit, (0, _CREDIT_BYTES / 2), _QUALITY))

    def with_crops(self, observation: Observation, crops: tuple[bytes, ...]) -> Observation:
        seconds, self._clock_ns = (
            max(observation.frame.clock_ns - self._clock_ns, 0) / 1e9,
            observation.frame.clock_ns,
        )
        self._credit = min(self._credit + seconds * _BYTES_PER_S, _CREDIT_BYTES)
        for track, jpeg in zip(observation.views.tracks.tolist(), crops, strict=True):
            size = len(jpeg) + observation.views.embeddings.shape[1]  # an embedding is stored in bytes
            self._credit -= size - self._sizes.pop(track, 0)
            self._sizes[track] = size
        if len(self._sizes) > 2 * _RECENT_TRACKS:
            self._sizes = dict(list(self._sizes.items())[-_RECENT_TRACKS:])
        return replace(observation, crops=crops)


def crop_windows(xyxy: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """A square of whole pixels (N, 4) around each box, as far as the picture reaches."""
    centres, half = (
        (xyxy[:, :2] + xyxy[:, 2:]) / 2,
        _CONTEXT / 2 * (xyxy[:, 2:] - xyxy[:, :2]).max(1, keepdims=True),
    )
    return (
        np.hstack([np.floor(centres - half), np.ceil(centres + half)]).clip(0, size_wh * 2).astype(np.int64)
    )


def cut_crops(
    bgr: np.ndarray, size_wh: tuple[int, int], windows: np.ndarray, quality: int
) -> tuple[bytes, ...]:
    """JPEGs. If only a smaller copy of the source's picture is at hand, it is enlarged to `size_wh`."""
    bgr = cv2.resize(bgr, size_wh) if len(windows) and size_of(bgr) != size_wh else bgr
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return tuple(
        cv2.imencode(".jpg", bgr[y0:y1, x0:x1], options)[1].tobytes() for x0, y0, x1, y1 in windows.tolist()
    )
