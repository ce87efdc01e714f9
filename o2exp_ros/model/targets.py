"""Training targets for a batch, and how boxes are matched to them.

Shape letters, here and in all of `model`: B images, M targets, R regions (RoIs), K classes,
C channels, D feature width, H and W the height and width of a map.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from o2exp_ros.structures.classes import BACKGROUND, IGNORED, UNKNOWN

FOREGROUND_IOU = 0.5


@dataclass(frozen=True)
class Targets:
    xyxy: Tensor  # (B, M, 4), M >= 1
    labels: Tensor  # (B, M)

    @staticmethod
    def padded(xyxy: Sequence[Tensor], labels: Sequence[Tensor]) -> "Targets":
        return Targets(
            pad_sequence([torch.cat([b.float(), torch.zeros(1, 4)]) for b in xyxy], batch_first=True),
            pad_sequence(
                [torch.cat([n.long(), torch.tensor([BACKGROUND])]) for n in labels],
                batch_first=True,
                padding_value=BACKGROUND,
            ),
        )

    @property
    def is_object(self) -> Tensor:
        return self.labels >= UNKNOWN

    def to(self, device: torch.device | str) -> "Targets":
        return Targets(self.xyxy.to(device), self.labels.to(device))

    def extended(self, xyxy: Tensor, chosen: Tensor, label: int) -> "Targets":
        """These targets and the chosen (B, R) of some more boxes (B, R, 4), all with one label."""
        labels = torch.where(chosen, label, BACKGROUND)
        return Targets(torch.cat([self.xyxy, xyxy], 1), torch.cat([self.labels, labels], 1))


@dataclass(frozen=True)
class Matches:
    labels: Tensor  # (B, R) what each region is to be classified as
    iou: Tensor  # (B, R) with the nearest object
    nearest_labels: Tensor  # (B, R)
    nearest_xyxy: Tensor  # (B, R, 4)


def area(xyxy: Tensor) -> Tensor:
    return (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=0).prod(-1)


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """(B, R, 4), (B, M, 4) -> (B, R, M)."""
    a, b = a[:, :, None], b[:, None]
    return (
        (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0).prod(-1)
    )


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """(B, R, 4), (B, M, 4) -> (B, R, M)."""
    shared = intersection(a, b)
    return shared / (area(a)[:, :, None] + area(b)[:, None] - shared).clamp(min=1e-6)


def match(regions: Tensor, targets: Targets) -> Matches:
    """Give each region (B, R, 4) the label of the object that it covers."""
    overlaps = pairwise_iou(regions, targets.xyxy)
    iou, nearest = (overlaps * targets.is_object[:, None]).max(-1)
    nearest_labels = targets.labels.gather(1, nearest)
    doubt = (overlaps * (targets.labels == IGNORED)[:, None]).amax(-1)
    otherwise = torch.where((doubt > 0.4) & (doubt > iou), IGNORED, BACKGROUND)
    return Matches(
        labels=torch.where(iou >= FOREGROUND_IOU, nearest_labels, otherwise),
        iou=iou,
        nearest_labels=nearest_labels,
        nearest_xyxy=targets.xyxy.gather(1, nearest[..., None].expand(-1, -1, 4)),
    )


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the values where the mask holds; zero if it holds nowhere."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)
