"""The numbers and shapes that every implementation of the network shares. It imports no torch."""

from collections.abc import Sequence

import cv2
import numpy as np

STRIDES = (8, 16, 32)
SPREAD_FLOOR = 8.0  # grey levels: keeps empty water from being stretched into noise

LARGEST_LOG_DISTANCE = 5  # from an anchor to a side of its box
OFF_PEAK = 0.3  # the factor on the rank of an anchor that has a better neighbour

GRID = 5  # bins along each side of a region
CONTEXT = 1.3  # the pooled window, relative to the box
MIDDLE = 0.7  # the part of a box, by side, whose appearance is taken
APPEARANCE_EPSILON = 1e-2
DELTA_SCALE = 0.2
LARGEST_LOG_GROWTH = 3

ETA = 3.0  # of eq. 6


def colour_statistics(bgr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and spread. Dividing them out removes most of the water's cast and haze."""
    mean, deviation = cv2.meanStdDev(bgr)
    return mean.ravel().astype(np.float32), np.hypot(deviation.ravel(), SPREAD_FLOOR).astype(np.float32)


def padded_length(pixels: int) -> int:
    return -(-pixels // STRIDES[-1]) * STRIDES[-1]


def anchor_points(sizes_hw: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The place (A, 2) in pixels and the level (A,) of each cell of the maps."""
    cells = np.vstack([np.indices(size).reshape(2, -1).T for size in sizes_hw])
    levels = np.repeat(np.arange(len(sizes_hw)), np.prod(sizes_hw, 1))
    return ((cells[:, ::-1] + 0.5) * np.take(STRIDES, levels)[:, None]).astype(np.float32), levels
