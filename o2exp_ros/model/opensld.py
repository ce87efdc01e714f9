"""OpenSLD, the open-set detector. It never changes after base training."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from o2exp_ros.config.settings import ModelSettings, TrainSettings
from o2exp_ros.model.dem import DEM
from o2exp_ros.model.eus import EUS, eus_losses
from o2exp_ros.model.frpn import FRPN, frpn_losses, propose
from o2exp_ros.model.neck import Neck
from o2exp_ros.model.pls import select_dynamic_pseudo_labels, select_pseudo_labels
from o2exp_ros.model.regions import (
    TRAINING_PROPOSALS,
    RegionEncoder,
    localisation_loss,
    refine,
    training_regions,
)
from o2exp_ros.model.targets import Targets, masked_mean, match
from o2exp_ros.model.trunk import Maps
from o2exp_ros.structures.classes import BACKGROUND, IGNORED, UNKNOWN

_IOU_WEIGHT = 2.0


@dataclass(frozen=True)
class OpenSLDOutput:
    hidden: Tensor  # (B, R, D)
    logits: Tensor  # (B, R, K + 2): the known classes, unknown, background
    unknown_logit: Tensor  # (B, R): as in `logits`, or calibrated by EUS
    subspace_scores: Tensor | None  # (B, R, 2), with EUS
    iou: Tensor  # (B, R) predicted overlap with an object
    deltas: Tensor  # (B, R, 4)

    def probabilities(self) -> Tensor:
        """(B, R, K + 2)."""
        known, background = self.logits[..., :-2], self.logits[..., -1:]
        return torch.cat([known, self.unknown_logit[..., None], background], -1).softmax(-1)


class OpenSLD(nn.Module):
    def __init__(self, *, channels: Sequence[int], settings: ModelSettings, classes: int) -> None:
        super().__init__()
        neck_width, head_width = settings.neck_width, settings.head_width
        self.classes = classes
        self.neck = Neck(channels=channels, width=neck_width)
        self.frpn = FRPN(width=neck_width)
        self.encoder = RegionEncoder(channels=channels, neck_width=neck_width, width=head_width)
        self.classifier = nn.Linear(head_width, classes + 2)
        self.iou_branch = nn.Linear(head_width, 1)
        self.localiser = nn.Linear(head_width, 4)
        self.dem = DEM(width=head_width, classes=classes)
        self.eus = EUS(width=head_width) if settings.eus else None

    def describe(self, maps: Maps, fused: Maps, regions: Tensor) -> OpenSLDOutput:
        hidden = self.encoder(maps, fused, regions)
        logits, iou = self.classifier(hidden), self.iou_branch(hidden)[..., 0].sigmoid()
        scores, unknown = self.eus(hidden, logits[..., -2]) if self.eus else (None, logits[..., -2])
        return OpenSLDOutput(hidden, logits, unknown, scores, iou, self.localiser(hidden))

    def losses(self, maps: Maps, targets: Targets, train: TrainSettings, step: int) -> dict[str, Tensor]:
        """The terms of eq. 14, weighted, and those of EUS."""
        fused = self.neck(maps)
        anchors = self.frpn(fused)
        proposals, objectness = propose(anchors, TRAINING_PROPOSALS)
        regions = training_regions(proposals, targets)
        output = self.describe(maps, fused, regions)

        # Boxes are learned from true labels only. Pseudo-labels teach the classifier, and spare FRPN.
        placed = match(regions, targets)
        labels, anchor_targets = placed.labels, targets
        if step >= train.pls_start * train.steps:
            iou, unknown, deltas = (
                t.detach()[:, : proposals.shape[1]] for t in (output.iou, output.unknown_logit, output.deltas)
            )
            chosen = (
                select_dynamic_pseudo_labels(
                    proposals, objectness, unknown, targets, self.classes, train.pls_iou
                )
                if train.pls_dynamic
                else select_pseudo_labels(proposals, objectness, iou, targets, train)
            )
            labels = match(regions, targets.extended(refine(proposals, deltas), chosen, UNKNOWN)).labels
            anchor_targets = targets.extended(refine(proposals, deltas), chosen, IGNORED)

        channel = torch.where(labels == UNKNOWN, self.classes, labels)
        channel = torch.where(labels == BACKGROUND, self.classes + 1, channel)
        wrong = functional.cross_entropy(
            output.logits.transpose(1, 2), channel.clamp(min=0), reduction="none"
        )
        dem = self.dem(output.hidden, output.logits, labels)
        return {
            **frpn_losses(anchors, anchor_targets, hard_negative_weight=0.15),
            "iou": _IOU_WEIGHT * masked_mean((output.iou - placed.iou).abs(), placed.iou > 0.1),
            "loc": localisation_loss(regions, output.deltas, placed),
            "cls": masked_mean(wrong, labels != IGNORED),
            **{name: getattr(train, name) * loss for name, loss in dem.items()},
            **({} if output.subspace_scores is None else eus_losses(output.subspace_scores, labels)),
        }
