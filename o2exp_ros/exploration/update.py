"""One update: snapshot, cluster, train, check, store. If any step fails, nothing has changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
import torch

from o2exp_ros.classes import UNKNOWN, with_discovered
from o2exp_ros.detections import box_iou
from o2exp_ros.exploration.lesson import Lesson, richest_keyframes
from o2exp_ros.model.weights import weight_arrays
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.runtime.engine import Engine
from o2exp_ros.samples import Samples, Snapshot
from o2exp_ros.settings import LearnSettings, Settings
from o2exp_ros.sources.images import decode_image
from o2exp_ros.training.exemplars import exemplar_arrays, herded_patches, read_exemplars
from o2exp_ros.training.incremental import Learner
from o2exp_ros.training.retention import held_out_aps

_ONE_CLASS_LEEWAY = 4  # a single class has few held-out exemplars, so its AP is noisier than the mean
_SPOT_CHECK_FRAMES = 8
_ALREADY_LEARNED = 0.7  # share of samples recognised


class Store(Protocol):
    """A mission: at hand, or behind its writer's services."""

    def snapshot(self) -> Snapshot: ...
    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]: ...
    def model(self, version: int) -> ModelFile: ...
    def commit(self, update: ModelFile | None, parent_version: int, learned: Samples) -> int: ...


@dataclass(frozen=True)
class Outcome:
    state: Literal["learned", "nothing", "dropped"]
    message: str
    new_classes: tuple[str, ...] = ()


def _recognised_share(engine: Engine, jpegs: Mapping[int, bytes], samples: Samples) -> float:
    hits = []
    for keyframe, jpeg in jpegs.items():
        bgr, shown = decode_image(jpeg, f"keyframe {keyframe}"), samples[samples.keyframes == keyframe]
        found = engine.confident(engine.detect(engine.maps(bgr), bgr.shape[:2]))
        agreeing = (box_iou(shown.xyxy, found.xyxy) > 0.4) & (shown.labels[:, None] == found.labels)
        hits += [row.any() for row in agreeing]
    return sum(hits) / max(len(hits), 1)


def _learn(
    model: ModelFile, lesson: Lesson, settings: LearnSettings, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], str]:
    """The arrays that change, and a word on how much was forgotten."""
    teacher, (rehearsed, held_out) = lesson.engine.network.bsdet, read_exemplars(model)
    rehearsed = [lesson.reconciled(exemplar) for exemplar in rehearsed]
    learner = Learner(teacher, rehearsed, lesson.taught.tolist(), settings, rng)
    learner.add_classes(lesson.frames())
    learner.train(lesson.frames(), settings.steps // 2)
    lesson.relabel(learner.student)
    learner.train(lesson.frames(), settings.steps - settings.steps // 2)

    retention = "the model has too few exemplars to check for forgetting"
    before, after = held_out_aps(teacher, held_out), held_out_aps(learner.student, held_out)
    if len(lost := before - after):
        retention = f"mAP on held-out exemplars {100 * before.mean():.0f} -> {100 * after.mean():.0f}"
        if max(lost.mean(), lost.max() / _ONE_CLASS_LEEWAY) > settings.most_forgetting:
            raise RuntimeError(f"it forgot: {retention}, {100 * lost.max():.0f} points in one class")
    arrays = weight_arrays(learner.student, "bsdet.")
    for label in lesson.taught.tolist():
        patches = herded_patches(learner.student, lesson.plain_frames(), label, settings.exemplars_per_class)
        arrays |= exemplar_arrays(label, patches) | lesson.prototype(label).arrays(label)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise RuntimeError("the weights are not finite")
    return arrays, retention


def run_update(store: Store, cluster: Callable[[Samples, int], np.ndarray], settings: Settings) -> Outcome:
    """`cluster` labels the samples, given the id that the first new class is to have."""
    try:
        return _update(store, cluster, settings)
    except Exception as error:  # noqa: BLE001 (whatever went wrong, the old model carries on)
        cause = str(error).partition("\n")[0] or type(error).__name__
        return Outcome("dropped", f"update dropped: {cause}")


def _update(store: Store, cluster: Callable[[Samples, int], np.ndarray], settings: Settings) -> Outcome:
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
    # Samples taken while the last update ran are mostly of the classes that it went on to learn.
    if classes == current.classes:
        jpegs = store.frames(richest_keyframes(learned, taught, _SPOT_CHECK_FRAMES))
        if _recognised_share(engine, jpegs, learned) >= _ALREADY_LEARNED:
            store.commit(None, version, learned)
            return Outcome(
                "nothing", f"nothing to learn: {len(learned)} samples are of classes learned since"
            )

    rng = np.random.default_rng([settings.learn.seed, int(samples.ids.max())])
    torch.manual_seed(int(rng.integers(2**31)))
    lesson = Lesson(
        engine, store.frames(richest_keyframes(samples, taught, settings.learn.frames)), samples, taught, rng
    )
    arrays, retention = _learn(whole, lesson, settings.learn, rng)
    update = ModelFile((current.arrays if version else {}) | arrays, base.settings, classes, base.checksum)
    version = store.commit(update, version, learned)
    sizes = ", ".join(
        f"{classes[n].name} from {len(set(learned.tracks[learned.labels == n]))} tracks" for n in taught
    )
    new = tuple(info.name for info in classes[len(current.classes) :])
    return Outcome("learned", f"model {version} learned {sizes}; {retention}", new)
