"""From the trunk's maps to each detector's final boxes."""

from collections.abc import Mapping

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
from o2exp_ros.model.targets import area
from o2exp_ros.model.trunk import Maps
from o2exp_ros.runtime.prototype import Prototype, embed

_LEAST_SIDE = 3
_LEGIBLE_SIDE = 56  # pixels; smaller unknown objects are mostly gravel, and too coarse to sort into kinds


def _final(xyxy: Tensor, scores: Tensor, labels: Tensor, size_hw: tuple[int, ...], iou: float) -> Detections:
    """Clipped to the frame, best first, with duplicates and second names for one object removed."""
    xyxy = clip_boxes_to_image(xyxy, size_hw)
    kept = ((xyxy[:, 2:] - xyxy[:, :2]).amin(1) >= _LEAST_SIDE).nonzero()[:, 0]
    kept = kept[batched_nms(xyxy[kept], scores[kept], labels[kept], iou)]
    kept = kept[nms(xyxy[kept], scores[kept], 0.7)]
    return Detections.untracked(*(column[kept].cpu().numpy() for column in (xyxy, scores, labels)))


@torch.no_grad()
def detect_classes(
    bsdet: BSDet,
    maps: Maps,
    size_hw: tuple[int, ...],
    proposals: int,
    prototypes: Mapping[int, Prototype] | None = None,
) -> Detections:
    fused = bsdet.neck(maps)
    regions, objectness = propose(bsdet.rpn(fused), proposals)
    output = bsdet.describe(maps, fused, regions)
    xyxy, by_class = refine(regions, output.deltas)[0], similarity(output.cosine[0])
    if prototypes:
        embeddings = embed(maps, xyxy.cpu().numpy())
        for label, prototype in prototypes.items():
            by_class[:, label] *= by_class.new_tensor(prototype.agreement(embeddings))
    best, labels = by_class.max(-1)
    return _final(xyxy, best * objectness[0].sqrt(), labels, size_hw, iou=0.45)


@torch.no_grad()
def detect_unknown(opensld: OpenSLD, maps: Maps, size_hw: tuple[int, ...], proposals: int) -> Detections:
    fused = opensld.neck(maps)
    regions, objectness = propose(opensld.frpn(fused), proposals)
    output = opensld.describe(maps, fused, regions)
    xyxy = refine(regions, output.deltas)[0]
    legibility = (area(xyxy).sqrt() / _LEGIBLE_SIDE).clamp(max=1)
    unknown = output.logits[0].softmax(-1)[:, -2]
    scores = fused_confidence(objectness, output.iou)[0] * unknown**0.25 * legibility
    labels = torch.full_like(scores, UNKNOWN, dtype=torch.int64)
    return _final(xyxy, scores, labels, size_hw, iou=0.35)


def unexplained(unknown: Detections, recognised: Detections) -> Detections:
    """The unknown objects that are neither something recognised nor a part of it."""
    inside = (
        box_intersection(unknown.xyxy, recognised.xyxy) / np.maximum(box_area(unknown.xyxy), 1e-6)[:, None]
    )
    return unknown[~((box_iou(unknown.xyxy, recognised.xyxy) > 0.45) | (inside > 0.8)).any(1)]
