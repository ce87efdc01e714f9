"""The range of values that enters each convolution of a detector, from which its int8 steps follow."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from o2exp_ros.model.frpn import FRPN
from o2exp_ros.model.neck import Neck
from o2exp_ros.model.trunk import Maps

_UNCLIPPED_FRAMES = 0.75  # the others' extremes would make the steps coarse for all


@torch.no_grad()
def input_ranges(neck: Neck, frpn: FRPN, frames: Iterable[Maps]) -> np.ndarray:
    """(3, levels, 2): the low and high of what enters the laterals, the blends and FRPN's heads."""
    stages, seen = (neck.laterals, neck.blends, frpn.heads), defaultdict(list)

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        seen[layer].append([-inputs[0].min().item(), inputs[0].max().item()])

    hooks = [layer.register_forward_pre_hook(note) for stage in stages for layer in stage]
    for maps in frames:
        frpn(neck(maps))
    for hook in hooks:
        hook.remove()
    reach = np.quantile([[seen[layer] for layer in stage] for stage in stages], _UNCLIPPED_FRAMES, axis=2)
    return (reach.clip(0) * [-1, 1]).astype(np.float32)


def spanning(ranges: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.stack([np.minimum(ranges, others)[..., 0], np.maximum(ranges, others)[..., 1]], -1)
