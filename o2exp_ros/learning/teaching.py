"""Learning classes from a few frames that a person has labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.detector import Detector
from o2exp_ros.learning.learn import LearningError, UpdateInput, learn
from o2exp_ros.learning.pseudo_labels import richest_keyframes
from o2exp_ros.learning.relabelling import earlier_sightings
from o2exp_ros.learning.store import Store, models
from o2exp_ros.learning.update import Outcome
from o2exp_ros.mission.updates import Result
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.perception.sampling import make_keyframe
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import FAMILIAR, UNKNOWN, ClassInfo, as_trained, label_of, with_taught
from o2exp_ros.structures.dataset import LabelledImage
from o2exp_ros.structures.detections import Detections, box_area
from o2exp_ros.structures.frame import Frame, fitted_size_wh
from o2exp_ros.structures.samples import Keyframe, Samples

_SEABED_PATCHES = 20  # more than in a dive, because the frames are few


@dataclass(frozen=True)
class Shots:
    """Labelled frames, at the detector's size."""

    classes: tuple[ClassInfo, ...]  # the model's, then the new ones
    frames: list[tuple[Frame, Detections]]

    def box_counts(self) -> dict[int, int]:
        labels = np.concatenate([boxes.labels for _, boxes in self.frames])
        return {info.id: count for info in self.classes if (count := int((labels == info.id).sum()))}


def _scaled(bgr: np.ndarray, long_side: int) -> np.ndarray:
    """Not `fit`, which is tuned for speed: a mission knows a taught frame again by these very pixels."""
    method = cv2.INTER_AREA if max(bgr.shape[:2]) > long_side else cv2.INTER_LINEAR
    return cv2.resize(bgr, fitted_size_wh(bgr.shape[1::-1], long_side), interpolation=method)


def read_shots(images: Sequence[LabelledImage], model: ModelFile, most_frames: int) -> Shots:
    """Of more than `most_frames` images, those with the most boxes of each class."""
    names = [name for image in images for name in image.names]
    classes = with_taught(model.classes, names)
    labels = np.array([label_of(classes, name) for name in names], np.int64)
    if not (labels >= 0).any():
        raise InputError("the labels name no class: every box is `unknown`")
    owners = np.repeat(np.arange(len(images)), [len(image.names) for image in images])
    frames = []
    for number in richest_keyframes(owners, labels, np.unique(labels[labels >= 0]).tolist(), most_frames):
        image = images[number]
        frames.append(
            _shot(
                read_image(image.path),
                image.xyxy,
                labels[owners == number],
                str(image.path),
                model.settings.input_size,
            )
        )
    return Shots(classes, frames)


def one_shot(
    bgr: np.ndarray, xyxy: np.ndarray, names: Sequence[str], known: tuple[ClassInfo, ...], size: int
) -> Shots:
    classes = with_taught(known, names)
    labels = np.array([label_of(classes, name) for name in names], np.int64)
    if not (labels >= 0).any():
        raise InputError("the labels name no class: every box is `unknown`")
    return Shots(classes, [_shot(bgr, xyxy, labels, "the frame", size)])


def _shot(
    original: np.ndarray, given: np.ndarray, labels: np.ndarray, where: str, long_side: int
) -> tuple[Frame, Detections]:
    xyxy = given.clip(0, np.tile(original.shape[1::-1], 2))
    if (box_area(xyxy) < 0.25 * box_area(given)).any():
        size = "{1}x{0}".format(*original.shape)
        raise InputError(f"{where}: a box lies outside the image ({size}); is it another size's?")
    if (np.sqrt(box_area(xyxy)) < 2).all():
        raise InputError(f"{where}: no box is over 2 pixels wide; are they fractions of the image?")
    bgr = _scaled(original, long_side)
    return Frame(bgr, 0, where), Detections.labelled(xyxy, labels).rescaled(original, bgr)


def _stored(keyframe: Keyframe, base_classes: int) -> Keyframe:
    """As the mission keeps it: a base class's boxes are for comparison, and nothing waits for a class."""
    samples = keyframe.samples[keyframe.samples.labels != UNKNOWN]
    labels = np.where((samples.labels >= 0) & (samples.labels < base_classes), FAMILIAR, samples.labels)
    return replace(keyframe, samples=replace(samples, labels=labels))


def learn_shots(
    engine: Detector,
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
    keyframes = [
        make_keyframe(engine, frame, engine.maps(frame.bgr), boxes, boxes.xyxy, rng, _SEABED_PATCHES)
        for frame, boxes in shots.frames
    ]
    # Base classes that only happen to be in the frames are labelled there, but not retrained.
    taught = [label for label in counts if label >= len(base.classes)] or list(counts)
    jpegs = {-n: keyframe.jpeg for n, keyframe in enumerate(keyframes, 1)}
    parts = [replace(k.samples, keyframes=np.full(len(k.samples), -n)) for n, k in enumerate(keyframes, 1)]
    if mission is not None:
        old, room = mission.snapshot().samples, max(settings.learn.frames - len(keyframes), 0)
        earlier = mission.frames(richest_keyframes(old.keyframes, old.labels, taught, room))
        for number in [number for number, jpeg in earlier.items() if jpeg not in jpegs.values()]:
            jpegs[number] = earlier[number]
            parts.append(old[old.keyframes == number])
    material = UpdateInput(shots.classes, taught, Samples.joined(parts), jpegs, by_person=True)
    try:
        update, retention = learn(engine, base, current, material, settings)
    except (LearningError, FloatingPointError) as error:
        raise InputError(f"nothing was learned: {error}") from error
    sizes = ", ".join(f"{shots.classes[label].name} from {counts[label]} boxes" for label in taught)
    return update, keyframes, f"learned {sizes}; {retention}"


def teach(shots: Shots, store: Store, settings: Settings) -> Outcome:
    """Store a model that has learned the shots, and the shots with it; or change nothing."""
    snapshot = store.snapshot()
    base, current = models(store, snapshot)
    engine, shots = (
        Detector(base.updated(current), settings.detect),
        replace(shots, classes=as_trained(shots.classes)),
    )
    update, keyframes, words = learn_shots(engine, base, current, shots, settings, store)
    stored = [_stored(keyframe, len(base.classes)) for keyframe in keyframes]
    named = earlier_sightings(engine, update, store, np.zeros(0))
    version = store.commit(Result(snapshot.model_version, update, named[:0], named, stored, words))
    return Outcome(
        "learned", f"model {version} {words}", tuple(c.name for c in update.classes[len(current.classes) :])
    )
