"""From the trunk's maps to each detector's final boxes."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms, clip_boxes_to_image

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
from o2exp_ros.settings import DetectSettings

_LEAST_SIDE = 3
_LEAST_SCORE = 0.002
_LEGIBLE_SIDE = 56  # pixels; smaller unknown objects are mostly gravel, and too coarse to sort into kinds


def final_boxes(
    xyxy: Tensor, scores: Tensor, labels: Tensor, size_hw: tuple[int, ...], iou: float
) -> Detections:
    """Clipped to the frame, best first, with each label's duplicates removed."""
    xyxy = clip_boxes_to_image(xyxy, size_hw)
    kept = ((xyxy[:, 2:] - xyxy[:, :2]).amin(1) >= _LEAST_SIDE).nonzero()[:, 0]
    kept = kept[batched_nms(xyxy[kept], scores[kept], labels[kept], iou)]
    return Detections.untracked(*(column[kept].cpu().numpy() for column in (xyxy, scores, labels)))


def _agreements(maps: Maps, xyxy: Tensor, prototypes: Mapping[int, Prototype], classes: int) -> Tensor:
    """(R, classes), and 1 for a class with no prototype."""
    agreements = np.ones((len(xyxy), classes), np.float32)
    if labels := [label for label in prototypes if label < classes]:
        embeddings = embed(maps, xyxy.cpu().numpy())
        agreements[:, labels] = np.column_stack([prototypes[label].agreement(embeddings) for label in labels])
    return torch.from_numpy(agreements).to(xyxy.device)


@torch.no_grad()
def detect_classes(
    bsdet: BSDet,
    maps: Maps,
    size_hw: tuple[int, ...],
    proposals: int,
    prototypes: Mapping[int, Prototype] | None = None,
) -> Detections:
    own, fused = bsdet.body(maps)
    regions, objectness = propose(bsdet.rpn(fused), proposals)
    output = bsdet.describe(own, fused, regions)
    xyxy, by_class = refine(regions, output.deltas)[0], similarity(output.cosine[0])
    scores = by_class * _agreements(maps, xyxy, prototypes or {}, by_class.shape[1]) * objectness.T
    # A region keeps each name that may be right, so that one class's score never hides another's.
    rows, labels = (scores >= _LEAST_SCORE).nonzero().T
    return final_boxes(xyxy[rows], scores[rows, labels], labels, size_hw, iou=0.45)


@torch.no_grad()
def detect_unknown(
    opensld: OpenSLD,
    maps: Maps,
    size_hw: tuple[int, ...],
    settings: DetectSettings,
    prototypes: Mapping[int, Prototype],
) -> Detections:
    fused = opensld.neck(maps)
    regions, objectness = propose(opensld.frpn(fused), settings.proposals, settings.centerness)
    output = opensld.describe(maps, fused, regions)
    xyxy = refine(regions, output.deltas)[0]
    legibility = (area(xyxy).sqrt() / _LEGIBLE_SIDE).clamp(max=1)
    # What OpenSLD takes for a known class counts as unknown, as far as that class's prototype disagrees.
    probabilities = output.probabilities()[0]
    doubt = (1 - _agreements(maps, xyxy, prototypes, opensld.classes)).square()
    unknown = probabilities[:, -2] + (probabilities[:, :-2] * doubt).sum(1)
    scores = fused_confidence(objectness, output.iou)[0] * unknown**0.25 * legibility
    labels = torch.full_like(scores, UNKNOWN, dtype=torch.int64)
    return final_boxes(xyxy, scores, labels, size_hw, iou=0.35)


def unexplained(unknown: Detections, recognised: Detections) -> Detections:
    """The unknown objects that are neither something recognised nor a part of it."""
    inside = (
        box_intersection(unknown.xyxy, recognised.xyxy) / np.maximum(box_area(unknown.xyxy), 1e-6)[:, None]
    )
    return unknown[~((box_iou(unknown.xyxy, recognised.xyxy) > 0.45) | (inside > 0.8)).any(1)]
