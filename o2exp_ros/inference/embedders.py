"""Describing boxes by vectors, so that animals can be compared."""

from typing import Protocol

import cv2
import numpy as np

from o2exp_ros.inference.detector import Detector, FeatureMaps
from o2exp_ros.structures.detections import rescale_boxes
from o2exp_ros.structures.frame import size_of


class Embedder(Protocol):
    id: str  # stored beside each embedding; only those of one id can be compared

    def __call__(self, bgr: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
        """(N, D), for boxes (N, 4) in the picture's pixels."""


class TrunkEmbedder:
    """The detector's trunk, pooled over each box.

    With `turned` it is averaged with the same of the picture turned by a quarter, so that animals sort by
    kind and not by pose. That takes a second pass of the trunk.
    """

    def __init__(self, detector: Detector, *, turned: bool = False) -> None:
        self.id = f"trunk{'-turned' * turned}/{detector.model.base_id}"
        self._detector, self._turned = detector, turned

    def __call__(self, image: np.ndarray | FeatureMaps, xyxy: np.ndarray) -> np.ndarray:
        features, backend = self._detector.features(image), self._detector.backend
        xyxy = rescale_boxes(xyxy, features.size_wh, size_of(features.bgr))
        embeddings = backend.embed(features.maps, xyxy)
        if not self._turned:
            return embeddings
        width, turned = features.bgr.shape[1], cv2.rotate(features.bgr, cv2.ROTATE_90_COUNTERCLOCKWISE)
        xyxy = np.column_stack([xyxy[:, 1], width - xyxy[:, 2], xyxy[:, 3], width - xyxy[:, 0]])
        return (embeddings + backend.embed(backend.maps(turned), xyxy)) / 2
