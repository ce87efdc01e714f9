"""How well a BSDet still finds its classes in held-out exemplars."""

from collections.abc import Sequence

import numpy as np

from o2exp_ros.classes import IGNORED
from o2exp_ros.detections import Detections, box_iou
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.targets import FOREGROUND_IOU
from o2exp_ros.runtime.decoding import detect_classes
from o2exp_ros.training.patches import PATCH_SIZE, LabelledMaps, batched

_PROPOSALS = 40


def average_precision(found: Sequence[Detections], truth: Sequence[LabelledMaps], label: int) -> float:
    """AP at IoU 0.5, from detections that come best first. A miss on an ignored box does not count."""
    outcomes = []
    for detections, patch in zip(found, truth, strict=True):
        mine = detections[detections.labels == label]
        unfound = patch.labels == label
        for score, iou in zip(mine.scores, box_iou(mine.xyxy, patch.xyxy), strict=True):
            if (iou * unfound >= FOREGROUND_IOU).any():
                unfound[(iou * unfound).argmax()] = False
                outcomes.append((score, True))
            elif not (iou[patch.labels == IGNORED] >= FOREGROUND_IOU).any():
                outcomes.append((score, False))
    hits = np.array([hit for _, hit in sorted(outcomes, reverse=True)], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[hits].sum() / max(sum((patch.labels == label).sum() for patch in truth), 1))


def held_out_aps(bsdet: BSDet, patches: Sequence[LabelledMaps]) -> np.ndarray:
    """The AP of each class that the patches show."""
    device, size = bsdet.vectors.device, (PATCH_SIZE, PATCH_SIZE)
    found = [detect_classes(bsdet, batched([patch], device)[0], size, _PROPOSALS) for patch in patches]
    labels = sorted({int(label) for patch in patches for label in patch.labels if label >= 0})
    return np.array([average_precision(found, patches, label) for label in labels])
