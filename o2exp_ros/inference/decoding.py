"""From each detector's candidates to its final boxes."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from scipy.special import expit

from o2exp_ros.inference.backend import ClassCandidates, UnknownCandidates
from o2exp_ros.inference.organisms import OrganismHead
from o2exp_ros.inference.platt import Platts, log_odds
from o2exp_ros.inference.prototype import Prototype
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import Detections, box_area, box_intersection, box_iou

CLASS_IOU = 0.45  # from which two boxes of a class are of one animal
_MIN_SIDE = 3
_MIN_SCORE = 0.002
_MIN_PROBABILITY = 0.005
_LEGIBLE_SIDE = 32  # pixels; smaller unknown objects are mostly gravel, and too coarse to sort into kinds

Prototypes = Mapping[int, Prototype]


def distinct(xyxy: np.ndarray, scores: np.ndarray, iou: float) -> np.ndarray:
    """The rows that non-maximum suppression keeps, best first."""
    xywh: Any = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
    return np.array(cv2.dnn.NMSBoxes(xywh, scores.tolist(), 0, iou), int)


def final_boxes(
    found: Detections, size_hw: tuple[int, ...], iou: float, min_side: float = _MIN_SIDE
) -> Detections:
    """Clipped to the frame, best first, with each label's duplicates removed."""
    xyxy = found.xyxy.clip(0, np.array(size_hw[::-1] * 2, np.float32))
    found = Detections(xyxy, found.scores, found.labels, found.tracks)
    found = found[(xyxy[:, 2:] - xyxy[:, :2]).min(1) >= min_side]
    return found[distinct(found.xyxy + found.labels[:, None] * max(size_hw), found.scores, iou)]


def _agreements(embeddings: np.ndarray, wanted: np.ndarray, prototypes: Prototypes) -> np.ndarray:
    """(R, K), and 1 where it is not `wanted` or a class has no prototype."""
    agreements = np.ones(wanted.shape, np.float32)
    for label in prototypes.keys() & np.flatnonzero(wanted.any(0)).tolist():
        agreements[wanted[:, label], label] = prototypes[label].agreement(embeddings[wanted[:, label]])
    return agreements


def class_boxes(
    candidates: ClassCandidates,
    size_hw: tuple[int, ...],
    prototypes: Prototypes,
    platts: Platts,
    least: float = 0,
) -> Detections:
    """Those that score `least` or more. A prototype only lowers a score, so it is not asked about others."""
    floors = np.full(candidates.scores.shape[1], least, float)
    for label, platt in platts.items():
        floors[label] = platt.raw(least) if least else 0
    floors = floors.clip(_MIN_SCORE)
    scores = candidates.scores * _agreements(candidates.embeddings, candidates.scores >= floors, prototypes)
    # A region keeps each name that may be right, so that one class's score never hides another's.
    rows, labels = (scores >= floors).nonzero()
    scores = scores[rows, labels]
    for label in platts.keys() & labels.tolist():
        scores[labels == label] = platts[label](scores[labels == label])
    return final_boxes(Detections.untracked(candidates.xyxy[rows], scores, labels), size_hw, CLASS_IOU)


def unknown_boxes(
    candidates: UnknownCandidates,
    size_hw: tuple[int, ...],
    prototypes: Prototypes,
    least: float = 0,
    organisms: OrganismHead | None = None,
) -> Detections:
    """Those that score `least` or more."""
    xyxy, known, unknown = candidates.xyxy, candidates.probabilities[:, :-2], candidates.probabilities[:, -2]
    weight = candidates.confidence * np.minimum(np.sqrt(box_area(xyxy)) / _LEGIBLE_SIDE, 1)
    shift = organisms.shift(candidates.embeddings) if organisms else 0

    def scored(probability: np.ndarray) -> np.ndarray:
        return expit(log_odds(weight * probability**0.25) + shift).astype(np.float32)

    possible = scored(unknown + known.sum(1)) >= least
    # What OpenSLD takes for a known class counts as unknown, as far as that class's prototype disagrees.
    wanted = possible[:, None] & (known >= _MIN_PROBABILITY)
    doubt = (1 - _agreements(candidates.embeddings, wanted, prototypes)) ** 2
    scores = scored(unknown + (known * doubt).sum(1))
    found = Detections.untracked(xyxy, scores, np.full(len(xyxy), UNKNOWN))
    return final_boxes(found[scores >= least], size_hw, iou=0.35)


def unexplained(unknown: Detections, recognised: Detections) -> Detections:
    """The unknown objects that are neither something recognised nor a part of it."""
    inside = (
        box_intersection(unknown.xyxy, recognised.xyxy) / np.maximum(box_area(unknown.xyxy), 1e-6)[:, None]
    )
    return unknown[~((box_iou(unknown.xyxy, recognised.xyxy) > 0.45) | (inside > 0.8)).any(1)]
