"""Matching detections to true boxes, and average precision as COCO defines it at IoU 0.5."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from o2exp_ros.structures.classes import IGNORED
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.structures.table import Table

MATCH_IOU = 0.5
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Truth(Table):
    """One frame's true boxes."""

    xyxy: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Ranking:
    """One label's detections in all frames, best first."""

    scores: np.ndarray  # (N,)
    hits: np.ndarray  # (N,) bool
    covered: np.ndarray  # (N,) bool: lies on a true box of the label that the caller watches for
    true_count: int

    @property
    def recalls(self) -> np.ndarray:
        return self.hits.cumsum() / max(self.true_count, 1)

    @property
    def recall(self) -> float:
        return float(self.hits.sum() / max(self.true_count, 1))

    @property
    def average_precision(self) -> float:
        precision = np.append(self.hits.cumsum() / np.arange(1, len(self.hits) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(envelope[np.searchsorted(self.recalls, _RECALLS)].mean())


def rank(
    found: Sequence[Detections], truths: Sequence[Truth], label: int, *, watched: int = IGNORED
) -> Ranking:
    """Each true box is found once. A miss on an ignored box is left out."""
    rows = []
    for detections, truth in zip(found, truths, strict=True):
        mine = detections[detections.labels == label].best_first()
        unfound = truth.labels == label
        for score, iou in zip(mine.scores, box_iou(mine.xyxy, truth.xyxy), strict=True):
            on = iou >= MATCH_IOU
            if hit := (on & unfound).any():
                unfound[(iou * unfound).argmax()] = False
            if hit or not on[truth.labels == IGNORED].any():
                rows.append((score, hit, on[truth.labels == watched].any()))
    scores, hits, covered = np.array(rows).reshape(-1, 3).T
    order = np.argsort(-scores, kind="stable")
    return Ranking(
        scores[order],
        hits[order] > 0,
        covered[order] > 0,
        sum(int((t.labels == label).sum()) for t in truths),
    )
