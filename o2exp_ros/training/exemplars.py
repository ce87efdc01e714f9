"""iCaRL's exemplars: chosen by herding, and kept in the model as 8-bit patches of the trunk's maps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.geometry import STRIDES
from o2exp_ros.model.model_file import EXEMPLARS
from o2exp_ros.structures.classes import BACKGROUND
from o2exp_ros.training.patches import PATCH_SIZE, LabelledMaps, batched

_HELD_OUT_EVERY = 4


def herd(features: np.ndarray, count: int) -> list[int]:
    """Rows (N, D), chosen one at a time so that their mean stays nearest the mean of all."""
    target, total = features.mean(0), np.zeros(features.shape[1])
    chosen: list[int] = []
    for size in range(1, min(count, len(features)) + 1):
        distance = np.linalg.norm((total + features) / size - target, axis=1)
        distance[chosen] = np.inf
        chosen.append(int(distance.argmin()))
        total += features[chosen[-1]]
    return chosen


@torch.no_grad()
def box_features(bsdet: BSDet, frame: LabelledMaps) -> np.ndarray:
    """BSDet's unit feature (N, D) for each of a frame's boxes."""
    maps, targets = batched([frame], bsdet.vectors.device)
    features = bsdet.describe(*bsdet.body(maps), targets.xyxy).features[0, : len(frame.xyxy)]
    return functional.normalize(features, dim=-1).cpu().numpy()


def herded_patches(
    bsdet: BSDet, frames: Sequence[LabelledMaps], label: int, count: int
) -> list[LabelledMaps]:
    showing = [frame for frame in frames if label in frame.labels]
    boxes = [(frame, box) for frame in showing for box in np.flatnonzero(frame.labels == label).tolist()]
    features = np.concatenate([box_features(bsdet, frame)[frame.labels == label] for frame in showing])
    return [boxes[n][0].patch_on(boxes[n][1]) for n in herd(features, count)]


def exemplar_arrays(label: int, patches: Sequence[LabelledMaps]) -> dict[str, np.ndarray]:
    maps, targets = batched(patches, torch.device("cpu"))
    arrays = {"xyxy": targets.xyxy.numpy(), "labels": targets.labels.numpy()}
    for level in maps:
        stride = PATCH_SIZE // level.shape[-1]
        low = level.amin((0, 2, 3), keepdim=True)
        step = (level.amax((0, 2, 3), keepdim=True) - low).clamp(min=1e-6) / 255
        codes = ((level - low) / step).round().byte()
        arrays |= {
            f"codes{stride}": codes.numpy(),
            f"low{stride}": low.numpy(),
            f"step{stride}": step.numpy(),
        }
    return {f"{EXEMPLARS}{label}/{name}": array for name, array in arrays.items()}


def _patches(arrays: dict[str, np.ndarray], group: str) -> list[LabelledMaps]:
    maps = [
        torch.from_numpy(arrays[f"{group}codes{s}"] * arrays[f"{group}step{s}"] + arrays[f"{group}low{s}"])
        for s in (*STRIDES, 1)
        if f"{group}codes{s}" in arrays
    ]
    return [
        LabelledMaps(
            [level[n : n + 1] for level in maps], xyxy[labels != BACKGROUND], labels[labels != BACKGROUND]
        )
        for n, (xyxy, labels) in enumerate(zip(arrays[f"{group}xyxy"], arrays[f"{group}labels"], strict=True))
    ]


def read_exemplars(arrays: dict[str, np.ndarray]) -> tuple[list[LabelledMaps], list[LabelledMaps]]:
    """The exemplars to rehearse, and those held out to check for forgetting."""
    groups = sorted(name.removesuffix("xyxy") for name in arrays if name.endswith("/xyxy"))
    ranked = [pair for group in groups for pair in enumerate(_patches(arrays, group), 1)]
    return (
        [patch for rank, patch in ranked if rank % _HELD_OUT_EVERY],
        [patch for rank, patch in ranked if not rank % _HELD_OUT_EVERY],
    )
