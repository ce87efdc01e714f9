"""One picture from a source, and the size at which the detector sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from o2exp_ros.geometry.camera import Calibration
from o2exp_ros.geometry.vehicle import NO_TELEMETRY, VehicleState


class Original(NamedTuple):
    size_wh: tuple[int, int]
    bgr: Callable[[], np.ndarray]  # it may take a conversion


@dataclass(frozen=True)
class Frame:
    bgr: np.ndarray  # (H, W, 3) uint8
    stamp_ns: int  # on the source's own clock
    name: str  # an image's file name, or a name made from the source's name and the frame number
    vehicle: VehicleState = NO_TELEMETRY
    calibration: Calibration | None = None  # the source's own
    received_ns: int = 0  # by a second clock, if there is one, such as that of a bag's recorder
    original: Original | None = None  # if `bgr` is a smaller copy


def size_of(bgr: np.ndarray) -> tuple[int, int]:
    """Width and height."""
    return bgr.shape[1], bgr.shape[0]


def fitted_size_wh(size_wh: tuple[int, int], long_side: int) -> tuple[int, int]:
    """The size with the same shape whose longer side is `long_side`."""
    scale = long_side / max(size_wh)
    return max(1, round(size_wh[0] * scale)), max(1, round(size_wh[1] * scale))


def fit(bgr: np.ndarray, long_side: int) -> np.ndarray:
    """The picture scaled so that its longer side is `long_side`."""
    height, width = bgr.shape[:2]
    if max(height, width) == long_side:
        return bgr
    # Halving is quick and removes the detail that would alias; OpenCV's general area filter is slow.
    while max(bgr.shape[:2]) >= 2 * long_side and min(bgr.shape[:2]) > 1:
        bgr = cv2.resize(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2))
    return cv2.resize(bgr, fitted_size_wh((width, height), long_side))
