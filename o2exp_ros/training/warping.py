"""Affine views (2, 3) of pictures and their boxes. A view keeps the axes upright or swaps them."""

from collections.abc import Sequence

import cv2
import numpy as np


def warp(bgr: np.ndarray, view: np.ndarray, size_wh: Sequence[int], outside: np.ndarray) -> np.ndarray:
    on_pixel_centres = np.column_stack([view[:, :2], view[:, 2] + view[:, :2].sum(1) / 2 - 0.5])
    return cv2.warpAffine(bgr, on_pixel_centres, size_wh, borderValue=outside.tolist())


def warp_boxes(xyxy: np.ndarray, view: np.ndarray) -> np.ndarray:
    ends = xyxy.reshape(-1, 2, 2) @ view[:, :2].T + view[:, 2]
    return np.hstack([ends.min(1), ends.max(1)])
