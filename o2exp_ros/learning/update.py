"""One update: snapshot, cluster, train, check, store. If any step fails, nothing has changed."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Protocol

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.discovery.screening import is_junk
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.prototype import stoniness
from o2exp_ros.learning.learn import UpdateInput, learn
from o2exp_ros.learning.proof import LearningError, NotFoundError
from o2exp_ros.learning.relabelling import earlier_sightings, recognised
from o2exp_ros.learning.second_look import SecondLook
from o2exp_ros.learning.shots import richest_keyframes
from o2exp_ros.learning.store import Store, models
from o2exp_ros.mission.updates import Result, Snapshot
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.files import in_words
from o2exp_ros.structures.classes import MAX_CLASSES, UNKNOWN, ClassInfo, Origin, with_discovered
from o2exp_ros.structures.samples import Role, Samples

_log = logging.getLogger(__name__)

_SPOT_CHECK_FRAMES = 8
_ALREADY_LEARNED = 0.7  # share of samples recognised


class Cluster(Protocol):
    def __call__(
        self, samples: Samples, stoniness: np.ndarray, first_new_label: int, *, opinions: Opinions | None
    ) -> np.ndarray:
        """The samples' labels."""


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


def run_update(store: Store, cluster: Cluster, settings: Settings, look: SecondLook | None = None) -> Outcome:
    outcome = attempt(lambda: _update(store, store.pin(), cluster, settings, look))
    with suppress(OSError):  # the next update unpins them otherwise
        store.unpin()
    return outcome


def _labels(snapshot: Snapshot, base: ModelFile, cluster: Cluster, opinions: Opinions | None) -> np.ndarray:
    """No class may lie among a rejected one's samples, as among base animals; nor be of its kind."""
    own, rejected = snapshot.samples, [info.id for info in snapshot.classes if info.counts_as == UNKNOWN]
    negatives = own[own.is_learned & np.isin(own.labels, rejected)]
    samples = Samples.joined([own, replace(negatives, roles=np.full(len(negatives), Role.REFERENCE))])
    if opinions:
        opinions = replace(
            opinions, logits=np.pad(opinions.logits, [(0, len(negatives)), (0, 0)], constant_values=np.nan)
        )
    labels = cluster(samples, stoniness(base, samples.embeddings), len(snapshot.classes), opinions=opinions)[
        : len(own)
    ]
    return np.where(np.isin(labels, rejected), own.labels, labels)


def without_labels(labels: np.ndarray, dropped: Sequence[int]) -> np.ndarray:
    """The dropped ones become UNKNOWN, and the later ones close the gaps."""
    return np.where(np.isin(labels, dropped), UNKNOWN, labels - (labels[:, None] > dropped).sum(1))


def _fewer_labels(
    labels: np.ndarray, waiting: np.ndarray, error: LearningError, base_classes: int
) -> np.ndarray:
    """Those to try again with, or one bad group would hold up the good ones for the whole dive.

    The classes that were not found go, or else what the second look gave the base classes.
    """
    if isinstance(error, NotFoundError):
        fewer = without_labels(labels, error.labels)
    else:
        fewer = np.where(waiting & (labels < base_classes), UNKNOWN, labels)
    if np.array_equal(fewer, labels) or not (fewer[waiting] >= 0).any():
        raise error
    return fewer


def _are_recognised(detector: Detector, store: Store, samples: Samples) -> bool:
    keyframes = richest_keyframes(
        samples.keyframes, samples.labels, np.unique(samples.labels).tolist(), _SPOT_CHECK_FRAMES
    )
    called = recognised(detector, store, samples, keyframes)
    agree = called.labels == samples.labels[np.isin(samples.ids, called.ids)]
    return bool(len(called) and agree.mean() >= _ALREADY_LEARNED)


def _chosen_keyframes(
    samples: Samples, junk: np.ndarray, taught: Sequence[int], count: int
) -> tuple[list[int], list[int]]:
    """Those with the most of the classes, then of junk; and others from all over, to calibrate on."""
    rich = richest_keyframes(samples.keyframes, samples.labels, taught, count)
    rich += richest_keyframes(samples.keyframes[junk], samples.labels[junk], [UNKNOWN], count)
    rich = list(dict.fromkeys(rich))[: max(count, len(taught))]
    rest = np.setdiff1d(samples.keyframes[samples.is_waiting], rich)
    return rich, rest[:: math.ceil(len(rest) / count) or 1].tolist()


def _update(
    store: Store, snapshot: Snapshot, cluster: Cluster, settings: Settings, look: SecondLook | None
) -> Outcome:
    version, waiting = snapshot.model_version, snapshot.samples.is_waiting
    # What an update passed over needs new evidence, or each further update would make a class of the rest.
    if not (snapshot.samples.ids[waiting] > snapshot.last_judged).any():
        return Outcome(State.NOTHING, "nothing to learn: no new unknown object is waiting")
    base, current = models(store, snapshot)
    opinions = look.opinions(store, snapshot.samples.tracks, base.classes) if look else None
    labels = _labels(snapshot, base, cluster, opinions)
    samples = replace(snapshot.samples, labels=np.where(labels < MAX_CLASSES, labels, UNKNOWN))
    is_learned = waiting & (samples.labels >= 0)
    if not is_learned.any() and labels.max() >= MAX_CLASSES:
        return Outcome(State.DROPPED, f"update dropped: a model has room for {MAX_CLASSES} classes")
    if not is_learned.any():
        return Outcome(State.NOTHING, f"nothing to learn: no group stands out among {waiting.sum()} samples")

    detector, known = Detector(base.updated(current), settings), len(current.classes)
    # Samples taken while the last update ran are mostly of the classes that it went on to learn.
    if labels[is_learned].max() < known and _are_recognised(detector, store, samples[is_learned]):
        store.commit(Result(version, None, samples[waiting], samples[:0]))
        return Outcome(
            State.NOTHING, f"nothing to learn: {is_learned.sum()} samples are of classes learned since"
        )

    junk = (
        is_junk(snapshot.samples, stoniness(base, samples.embeddings), opinions)
        if opinions
        else waiting & False
    )

    def learn_from(samples: Samples) -> tuple[ModelFile, str]:
        learned = samples[waiting & (samples.labels >= 0)]
        taught = np.unique(learned.labels).tolist()
        classes = with_discovered(current.classes, sum(label >= known for label in taught))
        keyframes, others = _chosen_keyframes(samples, junk, taught, settings.learn.frames)
        detector.swap(detector.prepare(current))
        update, proof = learn(
            detector,
            base,
            current,
            UpdateInput(
                classes,
                taught,
                samples,
                store.frames(keyframes + others),
                junk=samples[junk & samples.is_waiting],
                held_out=others,
            ),
            settings,
        )
        sizes = (
            f"{classes[n].name} from {len(set(learned.tracks[learned.labels == n]))} tracks" for n in taught
        )
        return update, f"learned {', '.join(sizes)}; {proof}"

    while True:
        try:
            update, note = learn_from(samples)
            break
        except LearningError as error:
            samples = replace(
                samples, labels=_fewer_labels(samples.labels, waiting, error, len(base.classes))
            )
    learned = samples[waiting & (samples.labels >= 0)]
    suggestions = {
        label: opinions.suggestions(samples.is_learned & (samples.labels == label), look.names)
        for label in np.unique(learned.labels).tolist()
        if look and opinions and update.classes[label].origin == Origin.DISCOVERED
    }
    named = earlier_sightings(detector, store, learned.tracks)
    version = store.commit(
        Result(version, update, samples[waiting], named, note=note, suggestions=suggestions)
    )
    return Outcome(State.LEARNED, f"model {version} {note}", update.classes[known:])
