"""Detections drawn on a picture, in colours that colour-blind people can tell apart."""

from collections.abc import Sequence

import cv2
import numpy as np

from o2exp_ros.classes import UNKNOWN_NAME, ClassInfo
from o2exp_ros.detections import Detections

BASE_BGR, LEARNED_BGR, UNKNOWN_BGR = (233, 180, 86), (0, 159, 230), (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_label(bgr: np.ndarray, text: str, xy: tuple[int, int], background: tuple[int, int, int]) -> None:
    """Dark text on a plate whose lower left corner is at `xy`, or as near as fits."""
    scale = 0.42 * max(bgr.shape[:2]) / 640
    (width, height), below = cv2.getTextSize(text, _FONT, scale, 1)
    x, y = max(0, min(xy[0], bgr.shape[1] - width - 4)), max(xy[1], height + below + 2)
    cv2.rectangle(bgr, (x, y - height - below - 2), (x + width + 4, y), background, cv2.FILLED)
    cv2.putText(bgr, text, (x + 2, y - below), _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA)


def label_colour(label: int, classes: Sequence[ClassInfo]) -> tuple[int, int, int]:
    return UNKNOWN_BGR if label < 0 else BASE_BGR if classes[label].origin == "base" else LEARNED_BGR


def annotated(bgr: np.ndarray, found: Detections, classes: Sequence[ClassInfo]) -> np.ndarray:
    """A copy with base classes in blue, learned ones in orange and unknown objects in thin white."""
    canvas = bgr.copy()
    for xyxy, score, label in zip(
        found.xyxy.round().astype(int).tolist(), found.scores, found.labels, strict=True
    ):
        info = classes[label] if label >= 0 else None
        colour = label_colour(label, classes)
        cv2.rectangle(canvas, xyxy[:2], xyxy[2:], colour, 2 if info else 1)
        draw_label(canvas, f"{info.name if info else UNKNOWN_NAME} {score:.2f}", (xyxy[0], xyxy[1]), colour)
    return canvas
