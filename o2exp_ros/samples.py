"""Views of unknown objects, and of the seabed around them, collected to be learned from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from o2exp_ros.classes import ClassInfo
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.table import Table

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


@dataclass(frozen=True)
class Result:
    """What an update hands to the mission."""

    parent_version: int
    model: ModelFile | None  # none if only labels have changed
    judged: Samples  # those that were waiting, each with the class that it was learned as, if any
    recognised: Samples  # those left waiting, each with what the new model calls it
    taught: Sequence[Keyframe] = ()
    note: str = ""


@dataclass(frozen=True)
class Snapshot:
    """What an update starts from."""

    model_version: int
    last_judged: int  # the id of the newest sample that a stored update has looked at
    samples: Samples
    classes: tuple[ClassInfo, ...]  # as reviewed
