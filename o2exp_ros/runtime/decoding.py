"""From the trunk's maps to each detector's final boxes."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms, clip_boxes_to_image, nms

from o2exp_ros.classes import UNKNOWN
from o2exp_ros.detections import Detections, box_area, box_intersection, box_iou
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.frpn import propose
from o2exp_ros.model.opensld import OpenSLD
from o2exp_ros.model.pls import fused_confidence
from o2exp_ros.model.regions import refine
from o2exp_ros.model.similarity import similarity
from o2exp_ros.model.trunk import Maps

_LEAST_SIDE = 3


def _final(xyxy: Tensor, scores: Tensor, labels: Tensor, size_hw: tuple[int, ...], iou: float) -> Detections:
    """Clipped to the frame, best first, with duplicates and second names for one object removed."""
    xyxy = clip_boxes_to_image(xyxy, size_hw)
    kept = ((xyxy[:, 2:] - xyxy[:, :2]).amin(1) >= _LEAST_SIDE).nonzero()[:, 0]
    kept = kept[batched_nms(xyxy[kept], scores[kept], labels[kept], iou)]
    kept = kept[nms(xyxy[kept], scores[kept], 0.7)]
    return Detections.untracked(*(column[kept].cpu().numpy() for column in (xyxy, scores, labels)))


@torch.no_grad()
def detect_classes(bsdet: BSDet, maps: Maps, size_hw: tuple[int, ...], proposals: int) -> Detections:
    fused = bsdet.neck(maps)
    regions, objectness = propose(bsdet.rpn(fused), proposals)
    output = bsdet.describe(maps, fused, regions)
    cosine, labels = output.cosine[0].max(-1)
    scores = (similarity(cosine) * objectness[0]).sqrt() * similarity(cosine).sqrt()
    return _final(refine(regions, output.deltas)[0], scores, labels, size_hw, iou=0.45)


@torch.no_grad()
def detect_unknown(opensld: OpenSLD, maps: Maps, size_hw: tuple[int, ...], proposals: int) -> Detections:
    fused = opensld.neck(maps)
    regions, objectness = propose(opensld.frpn(fused), proposals)
    output = opensld.describe(maps, fused, regions)
    scores = (fused_confidence(objectness, output.iou) * output.logits.softmax(-1)[..., -2].sqrt())[0]
    labels = torch.full_like(scores, UNKNOWN, dtype=torch.int64)
    return _final(refine(regions, output.deltas)[0], scores, labels, size_hw, iou=0.35)


def unexplained(unknown: Detections, recognised: Detections) -> Detections:
    """The unknown objects that are neither something recognised nor a part of it."""
    inside = (
        box_intersection(unknown.xyxy, recognised.xyxy) / np.maximum(box_area(unknown.xyxy), 1e-6)[:, None]
    )
    return unknown[~((box_iou(unknown.xyxy, recognised.xyxy) > 0.45) | (inside > 0.8)).any(1)]
