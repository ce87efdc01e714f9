"""One update: snapshot, cluster, train, check, store. If any step fails, nothing has changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from o2exp_ros.classes import MOST_CLASSES, UNKNOWN, with_discovered
from o2exp_ros.detections import box_iou
from o2exp_ros.exploration.learning import Material, learn
from o2exp_ros.exploration.lesson import richest_keyframes
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.runtime.engine import Engine
from o2exp_ros.runtime.prototype import stoniness
from o2exp_ros.samples import Samples, Snapshot
from o2exp_ros.settings import Settings
from o2exp_ros.sources.images import decode_image

_SPOT_CHECK_FRAMES = 8
_ALREADY_LEARNED = 0.7  # share of samples recognised


Cluster = Callable[[Samples, np.ndarray, int], np.ndarray]


class Store(Protocol):
    """A mission: at hand, or behind its writer's services."""

    def snapshot(self) -> Snapshot: ...
    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]: ...
    def model(self, version: int) -> ModelFile: ...
    def commit(self, update: ModelFile | None, parent_version: int, judged: Samples) -> int: ...


@dataclass(frozen=True)
class Outcome:
    state: Literal["learned", "nothing", "dropped"]
    message: str
    new_classes: tuple[str, ...] = ()


def _recognised_share(engine: Engine, jpegs: Mapping[int, bytes], samples: Samples) -> float:
    hits = []
    for keyframe, jpeg in jpegs.items():
        bgr, shown = decode_image(jpeg, f"keyframe {keyframe}"), samples[samples.keyframes == keyframe]
        found = engine.sightings(engine.maps(bgr), bgr.shape[:2])
        agreeing = (box_iou(shown.xyxy, found.xyxy) > 0.4) & (shown.labels[:, None] == found.labels)
        hits += [row.any() for row in agreeing]
    return sum(hits) / max(len(hits), 1)


def run_update(store: Store, cluster: Cluster, settings: Settings) -> Outcome:
    """`cluster` labels the samples, given their stoniness and the id that the first new class is to have."""
    try:
        return _update(store, cluster, settings)
    except Exception as error:  # noqa: BLE001 (whatever went wrong, the old model carries on)
        cause = str(error).partition("\n")[0] or type(error).__name__
        return Outcome("dropped", f"update dropped: {cause}")


def _update(store: Store, cluster: Cluster, settings: Settings) -> Outcome:
    snapshot = store.snapshot()
    version, waiting = snapshot.model_version, snapshot.samples.labels == UNKNOWN
    # What an update passed over needs new evidence, or each further update would make a class of the rest.
    if not (snapshot.samples.ids[waiting] > snapshot.last_judged).any():
        return Outcome("nothing", "nothing to learn: no new unknown object is waiting")
    current = store.model(version)
    base = store.model(0) if version else current
    labels = cluster(snapshot.samples, stoniness(base, snapshot.samples.embeddings), len(current.classes))
    samples = replace(snapshot.samples, labels=np.where(labels < MOST_CLASSES, labels, UNKNOWN))
    learned = samples[waiting & (samples.labels >= 0)]
    if not len(learned) and labels.max() >= MOST_CLASSES:
        return Outcome("dropped", f"update dropped: a model has room for {MOST_CLASSES} classes")
    if not len(learned):
        return Outcome("nothing", f"nothing to learn: no group stands out among {waiting.sum()} samples")

    taught = np.unique(learned.labels).tolist()
    classes = with_discovered(current.classes, sum(label >= len(current.classes) for label in taught))
    engine = Engine(base.updated(current), settings.detect)
    # Samples taken while the last update ran are mostly of the classes that it went on to learn.
    if classes == current.classes:
        jpegs = store.frames(richest_keyframes(learned.keyframes, learned.labels, taught, _SPOT_CHECK_FRAMES))
        if _recognised_share(engine, jpegs, learned) >= _ALREADY_LEARNED:
            store.commit(None, version, samples[waiting])
            return Outcome(
                "nothing", f"nothing to learn: {len(learned)} samples are of classes learned since"
            )

    jpegs = store.frames(richest_keyframes(samples.keyframes, samples.labels, taught, settings.learn.frames))
    update, retention = learn(engine, base, current, Material(classes, taught, samples, jpegs), settings)
    version = store.commit(update, version, samples[waiting])
    sizes = ", ".join(
        f"{classes[n].name} from {len(set(learned.tracks[learned.labels == n]))} tracks" for n in taught
    )
    new = tuple(info.name for info in classes[len(current.classes) :])
    return Outcome("learned", f"model {version} learned {sizes}; {retention}", new)
