"""PLS, pseudo-label selection (algorithm 1): unlabelled things that are to be learned as unknown."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from o2exp_ros.config.settings import TrainSettings
from o2exp_ros.model.targets import Targets, pairwise_iou
from o2exp_ros.structures.classes import BACKGROUND

_NMS_IOU = 0.3
_TAU = 20


def fused_confidence(objectness: Tensor, predicted_iou: Tensor) -> Tensor:
    return (objectness * predicted_iou).sqrt()


def _unlabelled(proposals: Tensor, targets: Targets, most_iou: float) -> Tensor:
    return (pairwise_iou(proposals, targets.xyxy) * (targets.labels != BACKGROUND)[:, None]).amax(
        -1
    ) < most_iou


def _distinct(proposals: Tensor, confidence: Tensor, passed: Tensor) -> Tensor:
    images, regions = passed.nonzero(as_tuple=True)
    kept = batched_nms(proposals[passed], confidence[passed], images, _NMS_IOU)
    chosen = torch.zeros_like(passed)
    chosen[images[kept], regions[kept]] = True
    return chosen


def select_pseudo_labels(
    proposals: Tensor, objectness: Tensor, predicted_iou: Tensor, targets: Targets, train: TrainSettings
) -> Tensor:
    """Which (B, R) of the proposals (B, R, 4) become pseudo-labels, once the caller has refined them."""
    confidence = fused_confidence(objectness, predicted_iou)
    sure = (objectness > train.pls_objectness) & (confidence > train.pls_fused)
    return _distinct(proposals, confidence, sure & _unlabelled(proposals, targets, train.pls_iou))


def dynamic_count(known_boxes: Tensor, classes: int) -> Tensor:
    """DEUS's number of pseudo-labels for an image: more while few classes are known."""
    return (known_boxes * max(1, 2 * _TAU / classes)).long()


def select_dynamic_pseudo_labels(
    proposals: Tensor, objectness: Tensor, unknown_logit: Tensor, targets: Targets, classes: int, iou: float
) -> Tensor:
    """DEUS's choice (B, R): of the proposals whose unknown logit is positive, the `dynamic_count` best."""
    passed = _distinct(proposals, objectness, (unknown_logit > 0) & _unlabelled(proposals, targets, iou))
    rank = torch.where(passed, -objectness, 1).argsort(1).argsort(1)
    return passed & (rank < dynamic_count((targets.labels >= 0).sum(1, keepdim=True), classes))
