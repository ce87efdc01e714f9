"""PLS, pseudo-label selection (algorithm 1): unlabelled things that are to be learned as unknown."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from o2exp_ros.classes import BACKGROUND
from o2exp_ros.model.targets import Targets, pairwise_iou

_NMS_IOU = 0.3


@dataclass(frozen=True, kw_only=True)
class PlsThresholds:
    iou: float
    objectness: float
    fused: float


def fused_confidence(objectness: Tensor, predicted_iou: Tensor) -> Tensor:
    return (objectness * predicted_iou).sqrt()


def select_pseudo_labels(
    proposals: Tensor, objectness: Tensor, predicted_iou: Tensor, targets: Targets, thresholds: PlsThresholds
) -> Tensor:
    """Which (B, R) of the proposals (B, R, 4) become pseudo-labels, once the caller has refined them."""
    overlap = (pairwise_iou(proposals, targets.xyxy) * (targets.labels != BACKGROUND)[:, None]).amax(-1)
    confidence = fused_confidence(objectness, predicted_iou)
    passed = (
        (overlap < thresholds.iou) & (objectness > thresholds.objectness) & (confidence > thresholds.fused)
    )
    images, regions = passed.nonzero(as_tuple=True)
    kept = batched_nms(proposals[passed], confidence[passed], images, _NMS_IOU)
    chosen = torch.zeros_like(passed)
    chosen[images[kept], regions[kept]] = True
    return chosen
