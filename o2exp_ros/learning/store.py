"""What an update needs of a mission."""

from collections.abc import Sequence
from typing import Protocol

from o2exp_ros.mission.updates import Lesson, Result, Snapshot
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import as_trained


class Store(Protocol):
    """A mission: at hand, or behind its writer's services."""

    def snapshot(self) -> Snapshot: ...
    def pin(self) -> Snapshot: ...
    def unpin(self) -> None: ...
    def lesson(self, number: int) -> Lesson: ...
    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]: ...
    def model(self, version: int) -> ModelFile: ...
    def commit(self, result: Result) -> int: ...


def models(store: Store, snapshot: Snapshot) -> tuple[ModelFile, ModelFile]:
    """The base model, and the update to go on from."""
    current = store.model(snapshot.model_version)
    base = store.model(0) if snapshot.model_version else current
    return base, current.with_classes(as_trained(snapshot.classes))
