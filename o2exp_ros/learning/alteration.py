"""Altered copies of a dive's frames, so that a few views of an animal stand for many."""

from dataclasses import dataclass

import cv2
import numpy as np

from o2exp_ros.model.geometry import colour_statistics
from o2exp_ros.training.cutouts import paste_cutout
from o2exp_ros.training.warping import warp

_CUTOUTS = 3


@dataclass(frozen=True)
class Alteration:
    view: np.ndarray  # (2, 3), from the frame's pixels to the copy's
    cutouts: np.ndarray  # (N, 4), in the frame's pixels


def altered(bgr: np.ndarray, objects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Alteration]:
    """A copy: zoomed, mirrored, hazy and blurred, with shapes of no class beside the objects (N, 4)."""
    canvas, taken, size_wh = bgr.astype(np.float32), objects, np.array(bgr.shape[1::-1])
    mean, spread = colour_statistics(bgr)
    for _ in range(_CUTOUTS):
        if (box := paste_cutout(canvas, bgr, spread, taken, rng, most_covered=0.1)) is not None:
            taken = np.vstack([taken, box])
    clarity = cv2.resize(rng.uniform(0.35, 1.2, (3, 3)).astype(np.float32), size_wh.tolist())
    canvas = mean + (canvas - mean) * clarity[..., None]
    if rng.random() < 0.5:
        canvas = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.5, 2.5))

    scale = np.exp(rng.uniform(-0.5, 0.25) + rng.normal(0, 0.12) * np.array([1, -1]))
    linear = np.diag(scale * np.where(rng.random(2) < (0.5, 0.3), -1, 1))[:: -1 if rng.random() < 0.3 else 1]
    far = linear @ size_wh
    view = np.column_stack([linear, -np.minimum(far, 0)])
    copy = warp(canvas.clip(0, 255).astype(np.uint8), view, np.abs(far).clip(1).astype(int).tolist(), mean)
    return copy, Alteration(view, taken[len(objects) :])
