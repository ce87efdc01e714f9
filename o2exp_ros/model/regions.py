"""Regions of interest: drawing them for training, pooling their features and refining their boxes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from o2exp_ros.model.geometry import (
    APPEARANCE_EPSILON,
    CONTEXT,
    DELTA_SCALE,
    GRID,
    LARGEST_LOG_GROWTH,
    MIDDLE,
    STRIDES,
)
from o2exp_ros.model.targets import Matches, Targets, masked_mean
from o2exp_ros.model.trunk import Maps

TRAINING_PROPOSALS = 28
_JITTERED = 16


def centre_and_size(xyxy: Tensor) -> tuple[Tensor, Tensor]:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2, (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=1)


def corners(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def encode(regions: Tensor, xyxy: Tensor) -> Tensor:
    """The deltas that `refine` turns from the regions into the boxes."""
    (centre, size), (true_centre, true_size) = centre_and_size(regions), centre_and_size(xyxy)
    return torch.cat([(true_centre - centre) / size, (true_size / size).log()], -1) / DELTA_SCALE


def refine(regions: Tensor, deltas: Tensor) -> Tensor:
    centre, size = centre_and_size(regions)
    deltas = deltas * DELTA_SCALE
    return corners(
        centre + deltas[..., :2] * size, size * deltas[..., 2:].clamp(max=LARGEST_LOG_GROWTH).exp()
    )


def localisation_loss(regions: Tensor, deltas: Tensor, matches: Matches) -> Tensor:
    error = (deltas - encode(regions, matches.nearest_xyxy)).abs().mean(-1)
    return masked_mean(error, matches.iou >= 0.4)


def training_regions(proposals: Tensor, targets: Targets) -> Tensor:
    """The proposals, followed by boxes scattered near and far around the objects."""
    chosen = torch.multinomial(targets.is_object + 1e-6, _JITTERED, replacement=True)
    around = targets.xyxy.gather(1, chosen[..., None].expand(-1, -1, 4))
    stand_in = proposals[:, torch.arange(_JITTERED) % proposals.shape[1]]
    around = torch.where(targets.is_object.gather(1, chosen)[..., None], around, stand_in)
    spread = torch.linspace(0.2, 1.8, _JITTERED, device=around.device)[:, None]
    return torch.cat([proposals, refine(around, torch.randn_like(around) * spread)], 1)


def sample_grid(feature: Tensor, xyxy: Tensor, stride: int) -> Tensor:
    """RoIAlign with one sample in each bin: (B * R, bins, C), zero outside the map.

    Written as a weighted look-up, whose backward pass on a CPU is far cheaper than torchvision's.
    """
    batch, channels, height, width = feature.shape
    steps = (torch.arange(GRID, device=xyxy.device) + 0.5) / GRID

    def taps(low: Tensor, high: Tensor, cells: int) -> tuple[Tensor, Tensor]:
        at = (low[..., None] + (high - low)[..., None] * steps)[..., None] / stride - 0.5
        index = at.floor().long() + torch.arange(2, device=xyxy.device)
        return index.clamp(0, cells - 1), (1 - (at - index).abs()) * ((index >= 0) & (index < cells))

    (rows, row_weights), (columns, column_weights) = (
        taps(xyxy[..., 1], xyxy[..., 3], height),
        taps(xyxy[..., 0], xyxy[..., 2], width),
    )
    rows = rows + height * torch.arange(batch, device=xyxy.device)[:, None, None, None]
    index = rows[..., :, None, :, None] * width + columns[..., None, :, None, :]
    weights = row_weights[..., :, None, :, None] * column_weights[..., None, :, None, :]
    table = feature.permute(0, 2, 3, 1).reshape(-1, channels)
    pooled = functional.embedding_bag(
        index.view(-1, 4), table, per_sample_weights=weights.view(-1, 4), mode="sum"
    )
    return pooled.view(-1, GRID**2, channels)


def box_mean(feature: Tensor, xyxy: Tensor, stride: int) -> Tensor:
    """The mean (B, R, C) of a map over boxes (B, R, 4), each cell weighed by how much of it is covered."""

    def coverage(low: Tensor, high: Tensor, cells: int) -> Tensor:
        edges = torch.arange(cells, device=feature.device) * stride
        covered = torch.minimum(high[..., None], edges + stride) - torch.maximum(low[..., None], edges)
        return functional.normalize(covered.clamp(min=0), p=1, dim=-1)

    rows = coverage(xyxy[..., 1], xyxy[..., 3], feature.shape[2])
    columns = coverage(xyxy[..., 0], xyxy[..., 2], feature.shape[3])
    return (rows[..., None] * columns[..., None, :]).flatten(2) @ feature.flatten(2).transpose(1, 2)


def appearance(maps: Maps, xyxy: Tensor) -> Tensor:
    """What the middle of each box looks like to the trunk: (B, R, all the maps' channels)."""
    centre, size = centre_and_size(xyxy)
    middle = corners(centre, MIDDLE * size)
    return torch.cat([box_mean(m, middle, stride) for m, stride in zip(maps, STRIDES, strict=False)], -1)


class WideLinear(nn.Linear):
    """On a CPU it runs in oneDNN: MKL, which torch would choose, takes twice as long on AMD's cores."""

    def forward(self, rows: Tensor) -> Tensor:
        if rows.is_cpu and torch.backends.mkldnn.is_available():
            return super().forward(rows.to_mkldnn()).to_dense()
        return super().forward(rows)


class RegionEncoder(nn.Module):
    """A region's feature: its layout from the neck, and its appearance straight from the trunk.

    A neck keeps only what tells its training classes apart. The second path lets a head learn
    a new class from what the neck dropped.
    """

    def __init__(self, *, channels: Sequence[int], neck_width: int, width: int) -> None:
        super().__init__()
        self.layout = WideLinear(neck_width * GRID**2, width)
        self.appearance = nn.Sequential(
            nn.BatchNorm1d(sum(channels), eps=APPEARANCE_EPSILON), WideLinear(sum(channels), width)
        )
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())

    def forward(self, maps: Maps, fused: Maps, regions: Tensor) -> Tensor:
        centre, size = centre_and_size(regions)
        grid = sample_grid(fused[0], corners(centre, size * CONTEXT), STRIDES[0])
        summed = self.layout(grid.flatten(1)) + self.appearance(appearance(maps, regions).flatten(0, 1))
        return self.mix(summed).unflatten(0, regions.shape[:2])
