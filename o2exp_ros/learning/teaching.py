"""Learning classes from a few frames that a person has labelled."""

from dataclasses import replace

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.embedders import TrunkEmbedder
from o2exp_ros.learning.learn import UpdateInput, learn
from o2exp_ros.learning.proof import LearningError
from o2exp_ros.learning.relabelling import earlier_sightings
from o2exp_ros.learning.shots import Shots, lesson_shots, richest_keyframes
from o2exp_ros.learning.store import Store, models
from o2exp_ros.learning.update import Outcome, State
from o2exp_ros.mission.updates import Result
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.perception.sampling import make_keyframe
from o2exp_ros.structures.classes import as_trained
from o2exp_ros.structures.samples import Keyframe, Role, Samples

_SEABED_PATCHES = 20  # more than in a dive, because the frames are few


class NotLearnedError(InputError):
    """The labels gave a model that is not fit to use."""


def _stored(keyframe: Keyframe, base_classes: int) -> Keyframe:
    """As the mission keeps it: a base class's boxes are for comparison, and nothing waits for a class."""
    samples = keyframe.samples[~keyframe.samples.is_waiting]
    roles = np.where(samples.is_learned & (samples.labels < base_classes), Role.REFERENCE, samples.roles)
    return replace(keyframe, samples=replace(samples, roles=roles))


def learn_shots(
    detector: Detector,
    base: ModelFile,
    current: ModelFile,
    shots: Shots,
    settings: Settings,
    mission: Store | None = None,
) -> tuple[ModelFile, list[Keyframe], str]:
    """The update, the shots as keyframes, and a word on what was learned.

    A class that is taught again also learns from its frames in the mission, but for those labelled anew.
    """
    rng, counts = np.random.default_rng(settings.learn.seed), shots.box_counts()
    embedder = TrunkEmbedder(detector, turned=True)
    keyframes = [
        make_keyframe(
            embedder, detector.features(bgr), boxes, boxes.xyxy, rng, seabed_patches=_SEABED_PATCHES
        )
        for bgr, boxes in shots.frames
    ]
    # Base classes that only happen to be in the frames are labelled there, but not retrained.
    taught = [label for label in counts if label >= len(base.classes)] or list(counts)
    jpegs = {-n: keyframe.jpeg for n, keyframe in enumerate(keyframes, 1)}
    parts = [replace(k.samples, keyframes=np.full(len(k.samples), -n)) for n, k in enumerate(keyframes, 1)]
    if mission is not None:
        old, room = mission.snapshot().samples, max(settings.learn.frames - len(keyframes), 0)
        earlier = mission.frames(richest_keyframes(old.learned.keyframes, old.learned.labels, taught, room))
        for number in [number for number, jpeg in earlier.items() if jpeg not in jpegs.values()]:
            jpegs[number] = earlier[number]
            parts.append(old[old.keyframes == number])
    material = UpdateInput(shots.classes, taught, Samples.joined(parts), jpegs, by_person=True)
    try:
        update, retention = learn(detector, base, current, material, settings)
    except (LearningError, FloatingPointError) as error:
        raise NotLearnedError(f"nothing was learned: {error}") from error
    sizes = ", ".join(f"{shots.classes[label].name} from {counts[label]} boxes" for label in taught)
    return update, keyframes, f"learned {sizes}; {retention}"


def teach(shots: Shots, store: Store, settings: Settings, lesson: int = 0) -> Outcome:
    """Store a model that has learned the shots, and the shots with it; or change nothing."""
    snapshot = store.snapshot()
    base, current = models(store, snapshot)
    detector, shots = (
        Detector(base.updated(current), settings),
        replace(shots, classes=as_trained(shots.classes)),
    )
    update, keyframes, words = learn_shots(detector, base, current, shots, settings, store)
    stored = [_stored(keyframe, len(base.classes)) for keyframe in keyframes]
    named = earlier_sightings(detector, store, np.zeros(0))
    version = store.commit(Result(snapshot.model_version, update, named[:0], named, stored, words, lesson))
    return Outcome(State.LEARNED, f"model {version} {words}", update.classes[len(current.classes) :])


def learn_lesson(number: int, store: Store, settings: Settings) -> Outcome:
    """One that is taught during a dive. It goes on waiting unless it is learned or cannot be."""
    lesson, snapshot = store.lesson(number), store.snapshot()
    size = store.model(snapshot.model_version).settings.input_size
    try:
        return teach(lesson_shots(lesson, snapshot.classes, size), store, settings, number)
    except NotLearnedError as error:
        nothing = snapshot.samples[:0]
        store.commit(Result(snapshot.model_version, None, nothing, nothing, note=str(error), lesson=number))
        return Outcome(State.DROPPED, f"update dropped: {error}")
