"""What an update takes from a mission, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Snapshot:
    """What an update starts from."""

    model_version: int
    last_judged: int  # the id of the newest sample that a stored update has looked at
    samples: Samples
    classes: tuple[ClassInfo, ...]  # as reviewed
