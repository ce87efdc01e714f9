"""The part of the picture that the user wants ignored."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.detections import box_area

_MASK_SIDE = 512


class Mask:
    """An image, stretched over the frame, that is black where the picture is to be ignored."""

    def __init__(self, path: Path) -> None:
        ignored = cv2.resize(read_image(path), (_MASK_SIDE, _MASK_SIDE)).max(2) < 16
        if ignored.all() or not ignored.any():
            raise InputError(
                f"{path}: a mask needs black where the picture is to be ignored, and not elsewhere"
            )
        self._sums = cv2.integral(ignored.astype(np.uint8))

    def hides(self, xyxy: np.ndarray, size_wh: tuple[int, ...]) -> np.ndarray:
        """Whether each box is at least half black."""
        shares = (xyxy / np.tile(size_wh, 2) * _MASK_SIDE).clip(0, _MASK_SIDE)
        cells = np.hstack([np.floor(shares[:, :2]), np.ceil(shares[:, 2:])]).astype(int)
        (x0, y0, x1, y1), sums = cells.T, self._sums
        return 2 * (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) >= box_area(cells)


@lru_cache(1)
def read_mask(path: str) -> Mask | None:
    """From the setting `sample.mask`."""
    return Mask(Path(path)) if path else None
