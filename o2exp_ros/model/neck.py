"""A top-down pyramid over the trunk's maps."""

from collections.abc import Sequence

from torch import nn
from torch.nn import functional

from o2exp_ros.model.trunk import Maps


def conv_block(channels_in: int, channels_out: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


class Neck(nn.Module):
    def __init__(self, *, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, width, 1, bias=False), nn.BatchNorm2d(width)) for count in channels
        )
        self.blends = nn.ModuleList(conv_block(width, width, 3) for _ in channels)

    def forward(self, maps: Maps) -> Maps:
        top = len(self.blends) - 1
        fused = [self.blends[top](self.laterals[top](maps[top]))]
        for level in reversed(range(top)):
            above = functional.interpolate(fused[0], scale_factor=2.0)
            fused.insert(0, self.blends[level](self.laterals[level](maps[level]) + above))
        return fused
