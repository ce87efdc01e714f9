"""What an update takes from a mission, and what it hands back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import ClassInfo
from o2exp_ros.structures.samples import Keyframe, Samples


@dataclass(frozen=True)
class Result:
    """What an update hands to the mission."""

    parent_version: int
    model: ModelFile | None  # none if only labels have changed
    judged: Samples  # those that were waiting, each with the class that it was learned as, if any
    recognised: Samples  # those left waiting, each with what the new model calls it
    taught: Sequence[Keyframe] = ()
    note: str = ""
    lesson: int = 0  # the id of the one that this settles, if any
    suggestions: Mapping[int, Sequence[str]] = field(default_factory=dict)  # of names, by class


class TrackCrop(NamedTuple):
    track: int
    xyxy: np.ndarray  # (4,) of the object, in the crop
    jpeg: bytes


@dataclass(frozen=True)
class Lesson:
    """A frame that a person has labelled during a dive."""

    image: bytes  # a PNG or JPEG file
    xyxy: np.ndarray  # four values for each box, in its pixels
    names: list[str]
    id: int = 0  # given by the mission


@dataclass(frozen=True)
class Snapshot:
    """What an update starts from."""

    model_version: int
    last_judged: int  # the id of the newest sample that a stored update has looked at
    samples: Samples
    classes: tuple[ClassInfo, ...]  # as reviewed
    inherited: Collection[int] = ()  # the ids of the samples that an earlier mission gave
