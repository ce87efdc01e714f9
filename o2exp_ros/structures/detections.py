"""What was found in one frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from o2exp_ros.structures.table import Table

NO_TRACK = -1
_EDGE = 2  # pixels


@dataclass(frozen=True)
class Detections(Table):
    xyxy: np.ndarray  # (N, 4) float32 pixels
    scores: np.ndarray  # (N,) float32 in [0, 1]
    labels: np.ndarray  # (N,) int64: a class's id, or UNKNOWN
    tracks: np.ndarray  # (N,) int64

    @staticmethod
    def untracked(xyxy: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> "Detections":
        return Detections(xyxy, scores, labels, np.full(len(scores), NO_TRACK))

    @staticmethod
    def labelled(xyxy: np.ndarray, labels: int | np.ndarray) -> "Detections":
        """Boxes that no detector has scored."""
        return Detections.untracked(xyxy, np.ones(len(xyxy), np.float32), np.full(len(xyxy), labels))

    def is_whole(self, size_wh: Sequence[int]) -> np.ndarray:
        """Whether each box stays clear of the picture's edge."""
        far = np.array(size_wh) - _EDGE
        return (self.xyxy[:, :2] > _EDGE).all(1) & (self.xyxy[:, 2:] < far).all(1)

    def best_first(self) -> "Detections":
        return self[np.argsort(-self.scores, kind="stable")]

    def rescaled(self, from_wh: Sequence[int], to_wh: Sequence[int]) -> "Detections":
        """These detections, made on a picture of one size, in the pixels of a copy of another."""
        return replace(self, xyxy=rescale_boxes(self.xyxy, from_wh, to_wh))


def rescale_boxes(xyxy: np.ndarray, from_wh: Sequence[int], to_wh: Sequence[int]) -> np.ndarray:
    return (xyxy * np.tile(np.divide(to_wh, from_wh), 2)).astype(np.float32)


def box_area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2:] - xyxy[..., :2]).clip(0).prod(-1)


def box_intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(N, 4), (M, 4) -> (N, M)."""
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    return (high - low).clip(0).prod(-1)


def box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(N, 4), (M, 4) -> (N, M)."""
    shared = box_intersection(a, b)
    return shared / np.maximum(box_area(a)[:, None] + box_area(b) - shared, 1e-6)
