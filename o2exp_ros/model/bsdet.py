"""BSDet, the closed-set detector: one representative vector and one yes-or-no score for each class."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from o2exp_ros.config.settings import ModelSettings
from o2exp_ros.model.frpn import FRPN, Anchors, frpn_losses, propose
from o2exp_ros.model.neck import Neck
from o2exp_ros.model.regions import TRAINING_PROPOSALS, RegionEncoder, localisation_loss, training_regions
from o2exp_ros.model.similarity import VECTOR_WIDTH, cosines, focal_loss, one_hot, similarity, triplet_loss
from o2exp_ros.model.targets import Matches, Targets, masked_mean, match
from o2exp_ros.model.trunk import Maps, Trunk
from o2exp_ros.structures.classes import BACKGROUND, IGNORED, UNKNOWN

_NEGATIVE_VECTORS = 3
_NEGATIVE_MARGIN = 0.1


def rescale_gradient(feature: Tensor, factor: float) -> Tensor:
    """Eq. 21: the same values, whose gradient is multiplied by `factor` on its way back."""
    if factor == 1:
        return feature
    return feature.detach() if factor == 0 else torch.lerp(feature.detach(), feature, factor)


def negative_cosines(features: Tensor, vectors: Tensor, negatives: Tensor) -> Tensor:
    """Feature enhancement: each region's cosine (..., K) to the best of a class's negative vectors.

    The feature first passes a gate that stresses the channels on which the class's own vector relies.
    """
    gate = functional.normalize(vectors.detach(), dim=-1).abs().tanh()
    gated = functional.normalize(features[..., None, :] * gate, dim=-1)
    return torch.einsum("...kd,knd->...kn", gated, functional.normalize(negatives, dim=-1)).amax(-1)


def hard_negative_losses(cosine: Tensor, negative_cosine: Tensor, matches: Matches) -> dict[str, Tensor]:
    """Push well-placed regions and near misses (IoU 0.3-0.4) apart."""
    nearest = one_hot(matches.nearest_labels, cosine.shape[-1])
    tight = nearest & (matches.iou >= 0.7)[..., None]
    near_miss = (
        nearest & ((matches.iou >= 0.3) & (matches.iou < 0.4) & (matches.labels == BACKGROUND))[..., None]
    )
    lead = cosine - negative_cosine
    return {
        "negative_margin": masked_mean((_NEGATIVE_MARGIN - lead).relu(), tight)
        + masked_mean((_NEGATIVE_MARGIN + lead).relu(), near_miss),
        "negative_cls": masked_mean(focal_loss(similarity(negative_cosine), near_miss), near_miss | tight),
    }


@dataclass(frozen=True)
class BSDetOutput:
    regions: Tensor  # (B, R, 4)
    features: Tensor  # (B, R, D)
    cosine: Tensor  # (B, R, K)
    deltas: Tensor  # (B, R, 4)


class BSDet(nn.Module):
    def __init__(
        self, *, channels: Sequence[int], settings: ModelSettings, classes: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        neck_width, head_width = settings.neck_width, settings.head_width
        self.trunk = (
            Trunk(backbone=settings.backbone, pretrained=pretrained) if settings.separate_detectors else None
        )
        self.neck = Neck(channels=channels, width=neck_width)
        self.rpn = FRPN(width=neck_width)
        self.encoder = RegionEncoder(channels=channels, neck_width=neck_width, width=head_width)
        self.projection = nn.Linear(head_width, VECTOR_WIDTH)
        self.localiser = nn.Linear(head_width, 4)
        self.vectors = nn.Parameter(torch.randn(classes, VECTOR_WIDTH) * 0.1)
        self.negatives = nn.Parameter(torch.randn(classes, _NEGATIVE_VECTORS, VECTOR_WIDTH) * 0.1)

    def add_classes(self, vectors: Tensor) -> None:
        """Append classes that start from these vectors (K, D)."""
        vectors = functional.normalize(vectors, dim=-1)
        negatives = torch.randn(len(vectors), *self.negatives.shape[1:]).to(vectors.device) * 0.1
        self.vectors = nn.Parameter(torch.cat([self.vectors.detach(), vectors]))
        self.negatives = nn.Parameter(torch.cat([self.negatives.detach(), negatives]))

    def body(self, maps: Maps) -> tuple[Maps, Maps]:
        """What the heads see: the backbone's maps, and the neck's."""
        maps = self.trunk(maps[-1]) if self.trunk else maps
        return maps, self.neck(maps)

    def describe(self, maps: Maps, fused: Maps, regions: Tensor) -> BSDetOutput:
        hidden = self.encoder(maps, fused, regions)
        features = self.projection(hidden)
        return BSDetOutput(regions, features, cosines(features, self.vectors), self.localiser(hidden))

    def forward(
        self, maps: Maps, targets: Targets, *, rpn_gradient: float = 1, head_gradient: float = 1
    ) -> tuple[Anchors, BSDetOutput]:
        """The training pass. The two factors are eq. 21's, and act where the heads meet the body."""
        maps, fused = self.body(maps)
        anchors = self.rpn([rescale_gradient(level, rpn_gradient) for level in fused])
        regions = training_regions(propose(anchors, TRAINING_PROPOSALS)[0], targets)
        maps, fused = ([rescale_gradient(level, head_gradient) for level in part] for part in (maps, fused))
        return anchors, self.describe(maps, fused, regions)

    def losses(
        self, anchors: Anchors, output: BSDetOutput, targets: Targets, unsure: Tensor | None = None
    ) -> dict[str, Tensor]:
        """With `unsure` (K,) classes, their objects and unknown ones are no negatives of the others."""
        matches = match(output.regions, targets)
        is_class = one_hot(matches.labels, len(self.vectors))
        focal = focal_loss(similarity(output.cosine), is_class) * (matches.labels != IGNORED)[..., None]
        rivals = output.cosine
        if unsure is not None:
            spared = ((is_class & unsure).any(-1) | (matches.labels == UNKNOWN))[..., None] & ~unsure
            focal, rivals = focal * ~spared, rivals.masked_fill(spared, -1)
        negative_cosine = negative_cosines(output.features, self.vectors, self.negatives)
        return {
            **frpn_losses(anchors, targets),
            "cls": 8 * focal.sum() / is_class.sum().clamp(min=8),
            "triplet": triplet_loss(rivals, is_class),
            "loc": localisation_loss(output.regions, output.deltas, matches),
            **hard_negative_losses(output.cosine, negative_cosine, matches),
        }
