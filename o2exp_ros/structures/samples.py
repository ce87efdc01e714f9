"""Views of unknown objects, and of the seabed around them, collected to be learned from."""

from dataclasses import dataclass

import numpy as np

from o2exp_ros.structures.table import Table

PORTRAITS_PER_CLASS = 12


@dataclass(frozen=True)
class Samples(Table):
    ids: np.ndarray  # (N,) int64, given by the mission; 0 until stored
    keyframes: np.ndarray  # (N,) int64, likewise
    tracks: np.ndarray  # (N,) int64
    labels: np.ndarray  # (N,) int64: UNKNOWN or the class it was learned as; BACKGROUND or FAMILIAR
    scores: np.ndarray  # (N,) float32
    xyxy: np.ndarray  # (N, 4) float32, in the keyframe's pixels
    embeddings: np.ndarray  # (N, D) float32. They come from the frozen trunk, so they never go stale


@dataclass(frozen=True)
class Keyframe:
    stamp_ns: int
    jpeg: bytes
    samples: Samples
