"""Labelled patches of the trunk's maps: what BSDet learns from during a dive, and rehearses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from o2exp_ros.model.geometry import STRIDES
from o2exp_ros.model.targets import Targets
from o2exp_ros.model.trunk import Maps
from o2exp_ros.training.crops import crop_boxes

PATCH_SIZE = 192


@dataclass(frozen=True)
class LabelledMaps:
    """A frame or a patch of one, as the trunk saw it."""

    maps: Maps  # a batch of one, in half or single precision
    xyxy: np.ndarray
    labels: np.ndarray

    @property
    def size_wh(self) -> np.ndarray:
        return np.array(self.maps[0].shape[:1:-1]) * STRIDES[0]

    def patch(self, centre_xy: np.ndarray) -> "LabelledMaps":
        """The patch, on the coarsest map's grid, that is most nearly centred on a point."""
        grid = STRIDES[-1]
        room = np.maximum(self.size_wh - PATCH_SIZE, 0) // grid
        left, top = (np.round((centre_xy - PATCH_SIZE / 2) / grid).clip(0, room).astype(int) * grid).tolist()
        maps = []
        for whole, stride in zip(self.maps, (*STRIDES, 1), strict=False):
            side = PATCH_SIZE // stride
            part = whole[..., top // stride : top // stride + side, left // stride : left // stride + side]
            maps.append(functional.pad(part, (0, side - part.shape[3], 0, side - part.shape[2])))
        return LabelledMaps(maps, *crop_boxes(self.xyxy - [left, top, left, top], self.labels, PATCH_SIZE))

    def patch_on(self, index: int) -> "LabelledMaps":
        return self.patch(self.xyxy[index].reshape(2, 2).mean(0))


def batched(patches: Sequence[LabelledMaps], device: torch.device | str) -> tuple[Maps, Targets]:
    maps = [
        torch.cat([part.to(device).float() for part in level]).contiguous(memory_format=torch.channels_last)
        for level in zip(*(patch.maps for patch in patches), strict=True)
    ]
    xyxy, labels = [torch.tensor(p.xyxy) for p in patches], [torch.tensor(p.labels) for p in patches]
    return maps, Targets.padded(xyxy, labels).to(device)
