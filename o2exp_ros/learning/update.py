"""One update: snapshot, cluster, train, check, store. If any step fails, nothing has changed."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum, auto

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.prototype import stoniness
from o2exp_ros.learning.learn import LearningError, UpdateInput, learn
from o2exp_ros.learning.relabelling import earlier_sightings, recognised
from o2exp_ros.learning.shots import richest_keyframes
from o2exp_ros.learning.store import Store, models
from o2exp_ros.mission.updates import Result, Snapshot
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.files import in_words
from o2exp_ros.structures.classes import MAX_CLASSES, UNKNOWN, ClassInfo, with_discovered
from o2exp_ros.structures.samples import Role, Samples

_log = logging.getLogger(__name__)

_SPOT_CHECK_FRAMES = 8
_ALREADY_LEARNED = 0.7  # share of samples recognised

Cluster = Callable[[Samples, np.ndarray, int], np.ndarray]


class State(StrEnum):
    LEARNED = auto()
    NOTHING = auto()
    DROPPED = auto()


@dataclass(frozen=True)
class Outcome:
    state: State
    message: str
    new_classes: tuple[ClassInfo, ...] = ()
    error: Exception | None = None  # what went wrong, unless the new model was only found unfit


def attempt(work: Callable[[], Outcome]) -> Outcome:
    """Whatever goes wrong, the old model carries on."""
    try:
        return work()
    except (LearningError, FloatingPointError) as error:
        return Outcome(State.DROPPED, f"update dropped: {error}")
    except Exception as error:  # noqa: BLE001
        if not isinstance(error, InputError | OSError):
            _log.exception("the update failed")
        return Outcome(State.DROPPED, "update dropped: " + in_words(error).partition("\n")[0], error=error)


def run_update(store: Store, cluster: Cluster, settings: Settings) -> Outcome:
    """`cluster` labels the samples, given their stoniness and the id that the first new class is to have."""
    outcome = attempt(lambda: _update(store, store.pin(), cluster, settings))
    with suppress(OSError):  # the next update unpins them otherwise
        store.unpin()
    return outcome


def _labels(snapshot: Snapshot, base: ModelFile, cluster: Cluster) -> np.ndarray:
    """No class may lie among a rejected one's samples, as among base animals; nor be of its kind."""
    own, rejected = snapshot.samples, [info.id for info in snapshot.classes if info.counts_as == UNKNOWN]
    negatives = own[own.is_learned & np.isin(own.labels, rejected)]
    samples = Samples.joined([own, replace(negatives, roles=np.full(len(negatives), Role.REFERENCE))])
    labels = cluster(samples, stoniness(base, samples.embeddings), len(snapshot.classes))[: len(own)]
    return np.where(np.isin(labels, rejected), own.labels, labels)


def _update(store: Store, snapshot: Snapshot, cluster: Cluster, settings: Settings) -> Outcome:
    version, waiting = snapshot.model_version, snapshot.samples.is_waiting
    # What an update passed over needs new evidence, or each further update would make a class of the rest.
    if not (snapshot.samples.ids[waiting] > snapshot.last_judged).any():
        return Outcome(State.NOTHING, "nothing to learn: no new unknown object is waiting")
    base, current = models(store, snapshot)
    labels = _labels(snapshot, base, cluster)
    samples = replace(snapshot.samples, labels=np.where(labels < MAX_CLASSES, labels, UNKNOWN))
    learned = samples[waiting & (samples.labels >= 0)]
    if not len(learned) and labels.max() >= MAX_CLASSES:
        return Outcome(State.DROPPED, f"update dropped: a model has room for {MAX_CLASSES} classes")
    if not len(learned):
        return Outcome(State.NOTHING, f"nothing to learn: no group stands out among {waiting.sum()} samples")

    taught = np.unique(learned.labels).tolist()
    classes = with_discovered(current.classes, sum(label >= len(current.classes) for label in taught))
    detector = Detector(base.updated(current), settings)
    # Samples taken while the last update ran are mostly of the classes that it went on to learn.
    if classes == current.classes:
        called = recognised(
            detector,
            store,
            learned,
            richest_keyframes(learned.keyframes, learned.labels, taught, _SPOT_CHECK_FRAMES),
        )
        if (
            len(called)
            and (called.labels == learned.labels[np.isin(learned.ids, called.ids)]).mean() >= _ALREADY_LEARNED
        ):
            store.commit(Result(version, None, samples[waiting], samples[:0]))
            return Outcome(
                State.NOTHING, f"nothing to learn: {len(learned)} samples are of classes learned since"
            )

    jpegs = store.frames(richest_keyframes(samples.keyframes, samples.labels, taught, settings.learn.frames))
    update, retention = learn(detector, base, current, UpdateInput(classes, taught, samples, jpegs), settings)
    sizes = (f"{classes[n].name} from {len(set(learned.tracks[learned.labels == n]))} tracks" for n in taught)
    note = f"learned {', '.join(sizes)}; {retention}"
    named = earlier_sightings(detector, update, store, learned.tracks)
    version = store.commit(Result(version, update, samples[waiting], named, note=note))
    return Outcome(State.LEARNED, f"model {version} {note}", classes[len(current.classes) :])
