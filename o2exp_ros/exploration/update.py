"""One update: snapshot, cluster, train, check, store. If any step fails, nothing has changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
import torch

from o2exp_ros.classes import UNKNOWN, with_discovered
from o2exp_ros.exploration.lesson import Lesson, richest_keyframes
from o2exp_ros.model.weights import weight_arrays
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.runtime.engine import Engine
from o2exp_ros.samples import Samples, Snapshot
from o2exp_ros.settings import Settings
from o2exp_ros.training.exemplars import exemplar_arrays, herded_patches, read_exemplars
from o2exp_ros.training.incremental import Learner
from o2exp_ros.training.retention import held_out_map


class Store(Protocol):
    """A mission: at hand, or behind its writer's services."""

    def snapshot(self) -> Snapshot: ...
    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]: ...
    def model(self, version: int) -> ModelFile: ...
    def commit(self, update: ModelFile, parent_version: int, learned: Samples) -> int: ...


@dataclass(frozen=True)
class Outcome:
    state: Literal["learned", "nothing", "dropped"]
    message: str
    new_classes: tuple[str, ...] = ()


def run_update(store: Store, cluster: Callable[[Samples, int], np.ndarray], settings: Settings) -> Outcome:
    """`cluster` labels the samples, given the id that the first new class is to have."""
    snapshot = store.snapshot()
    version, waiting = snapshot.model_version, snapshot.samples.labels == UNKNOWN
    if not waiting.any():
        return Outcome("nothing", "nothing to learn: no unknown object is waiting")
    current = store.model(version)
    samples = replace(snapshot.samples, labels=cluster(snapshot.samples, len(current.classes)))
    learned = samples[waiting & (samples.labels >= 0)]
    if not len(learned):
        return Outcome("nothing", f"nothing to learn: no group stands out among {waiting.sum()} samples")

    taught = np.unique(learned.labels).tolist()
    classes = with_discovered(current.classes, sum(label >= len(current.classes) for label in taught))
    base = store.model(0) if version else current
    whole = base.updated(current) if version else base
    engine = Engine(whole, settings.detect)
    rng = np.random.default_rng([settings.learn.seed, int(samples.ids.max())])
    torch.manual_seed(int(rng.integers(2**31)))
    lesson = Lesson(
        engine, store.frames(richest_keyframes(samples, taught, settings.learn.frames)), samples, taught, rng
    )
    rehearsed, held_out = read_exemplars(whole)
    learner = Learner(engine.network.bsdet, rehearsed, taught, settings.learn, rng)
    try:
        learner.add_classes(lesson.frames())
        learner.train(lesson.frames(), settings.learn.steps // 2)
        lesson.relabel(learner.student)
        learner.train(lesson.frames(), settings.learn.steps - settings.learn.steps // 2)
    except FloatingPointError as error:
        return Outcome("dropped", f"update dropped: {error}")

    before, after = held_out_map(engine.network.bsdet, held_out), held_out_map(learner.student, held_out)
    retention = f"mAP on held-out exemplars {100 * before:.0f} -> {100 * after:.0f}"
    if before - after > settings.learn.most_forgetting:
        return Outcome("dropped", f"update dropped because it forgot: {retention}")

    arrays = (current.arrays if version else {}) | weight_arrays(learner.student, "bsdet.")
    for label in taught:
        arrays |= lesson.prototype(label).arrays(label)
        count = settings.learn.exemplars_per_class
        arrays |= exemplar_arrays(label, herded_patches(learner.student, lesson.plain_frames(), label, count))
    version = store.commit(ModelFile(arrays, base.settings, classes, base.checksum), version, learned)
    sizes = ", ".join(
        f"{classes[n].name} from {len(set(learned.tracks[learned.labels == n]))} tracks" for n in taught
    )
    new = tuple(info.name for info in classes[len(current.classes) :])
    return Outcome("learned", f"model {version} learned {sizes}; {retention}", new)
