"""From labelled samples to a checked update of the model, whether a cluster or a person gave the labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.platt import read_platts
from o2exp_ros.inference.prototype import Prototype, read_prototypes
from o2exp_ros.inference.ranges import input_ranges, spanning
from o2exp_ros.learning.calibration import Calibration
from o2exp_ros.learning.incremental import Learner
from o2exp_ros.learning.proof import LearningError, check_found, check_retention, exemplar_aps
from o2exp_ros.learning.pseudo_labels import PseudoLabelledSet
from o2exp_ros.model.model_file import BSDET_RANGES, ModelFile
from o2exp_ros.model.weights import load_bsdet, weight_arrays
from o2exp_ros.structures.classes import ClassInfo
from o2exp_ros.structures.samples import Samples
from o2exp_ros.training.exemplars import exemplar_arrays, herded_patches, read_exemplars

_ROUNDS = 3  # of training; the student labels the frames between them
_HELD_OUT_EVERY = 5  # of a class's frames
_MIN_LABELLED_FRAMES = 30  # to spare any that a person has labelled
_CALIBRATION_COPIES = 40
# A taught class may be a camouflaged one, so it counts as found at a lower score, and needs less recall.
_TAUGHT_SCORE, _TAUGHT_SHARE = 0.05, 0.5


@dataclass(frozen=True)
class UpdateInput:
    """What is to be learned."""

    classes: tuple[ClassInfo, ...]  # the model's, then any new ones
    taught: Sequence[int]
    samples: Samples
    jpegs: Mapping[int, bytes]  # the keyframes to learn from
    by_person: bool = False  # a cluster may hold known animals, so only a person overrules another class
    junk: Samples | None = None  # what is of none of the taught classes, however alike
    held_out: Collection[int] = ()  # keyframes among the JPEGs that are not to be learned from


def held_out_keyframes(given: UpdateInput) -> set[int]:
    """A fifth of each class's, but never one of a class that has too few to spare."""
    learned, least = given.samples.learned, _MIN_LABELLED_FRAMES if given.by_person else _HELD_OUT_EVERY
    learned = learned[np.isin(learned.keyframes, list(given.jpegs.keys() - given.held_out))]
    showing = [np.unique(learned.keyframes[learned.labels == label]).tolist() for label in given.taught]
    held_out, needed = set[int](), {keyframe for own in showing if len(own) < least for keyframe in own}
    for own in sorted(showing, key=len):  # the rarest class chooses first
        free = [keyframe for keyframe in own if keyframe not in needed | held_out]
        count = len(own) // _HELD_OUT_EVERY - len(held_out.intersection(own))
        held_out.update(free[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY][: max(count, 0)])
        needed.update(set(own) - held_out)
    return held_out.union(given.held_out)


def _prototypes(
    labelled: PseudoLabelledSet, model: ModelFile, base_classes: int, given: UpdateInput
) -> dict[int, Prototype]:
    """Those that change. A base class's is widened by what a person or the second look has labelled."""
    samples = given.samples.learned
    widened = {
        label: prototype.widened(samples.embeddings[samples.labels == label])
        for label, prototype in read_prototypes(model).items()
        if label < base_classes and label in samples.labels
    }
    return widened | {label: labelled.prototype(label) for label in given.taught if label >= base_classes}


def learn(
    detector: Detector, base: ModelFile, current: ModelFile, given: UpdateInput, settings: Settings
) -> tuple[ModelFile, str]:
    """The update that follows `current`, which the detector runs, and a word on how it was proved.

    `current` is the base model itself, or an update of it. The detector is left running the update.
    """
    rng = np.random.default_rng([settings.learn.seed, len(given.samples)])
    torch.manual_seed(int(rng.integers(2**31)))
    earlier = {} if current.checksum == base.checksum else current.arrays
    labelled = PseudoLabelledSet(
        detector,
        given.jpegs,
        given.samples,
        given.taught,
        held_out_keyframes(given),
        given.junk,
        by_person=given.by_person,
    )
    labelled.add_copies(settings.learn.copies, rng)
    rehearsed, held_out = read_exemplars(base.arrays | earlier)
    # The base classes are held to the base model, and not to the last update, so that losses do not add up.
    teachers = [
        load_bsdet(model, detector.backend.device) for model in ([base, current] if earlier else [base])
    ]
    learner = Learner(
        teachers,
        [labelled.reconciled(e) for e in rehearsed],
        given.taught,
        settings.learn,
        rng,
        overrule=given.by_person,
        adapted=list(read_platts(current)) if earlier else [],
    )
    learner.add_classes(labelled.frames())
    for done, steps in enumerate(np.array_split(np.arange(settings.learn.steps), _ROUNDS)):
        if done:
            labelled.relabel(learner.student)
        learner.train(labelled.frames(), steps.tolist())

    arrays = weight_arrays(learner.student, "bsdet.")
    if BSDET_RANGES in base.arrays:  # the base model's ranges stand for other water than this dive's
        here = input_ranges(
            learner.student.neck, learner.student.rpn, (f.maps for f in labelled.plain_frames())
        )
        arrays[BSDET_RANGES] = spanning(base.arrays[BSDET_RANGES], here)
    prototypes = _prototypes(labelled, base.updated(current), len(base.classes), given)
    calibration = Calibration(
        learner.student,
        prototypes,
        labelled.held_out_frames(),
        labelled.new_copies(_CALIBRATION_COPIES, rng),
        settings.detect.proposals,
    )
    for label, prototype in prototypes.items():
        arrays |= prototype.arrays(label)
    for label in given.taught:
        is_base = label < len(base.classes)
        prior = detector.head.platts.get(label) if is_base else None
        tracks = given.samples.learned.tracks[given.samples.learned.labels == label]
        platt = calibration.platt(
            label, prior, is_guess=not (is_base or given.by_person), views=len(tracks) / len(set(tracks))
        )
        arrays |= platt.arrays(label)
    for label in (label for label in given.taught if label >= len(base.classes)):
        count = settings.learn.exemplars_per_class
        arrays |= exemplar_arrays(
            label, herded_patches(learner.student, labelled.plain_frames(), label, count)
        )
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise LearningError("the weights are not finite")
    update = ModelFile(earlier | arrays, base.settings, given.classes, base.checksum)

    before = exemplar_aps(detector, held_out)
    if earlier:
        detector.swap(detector.prepare(base))
        before |= exemplar_aps(detector, held_out)
    detector.swap(detector.prepare(update))
    words = [check_retention(before, exemplar_aps(detector, held_out), settings.learn.most_forgetting)]
    if views := {n: labelled.unseen_views(n) for n in given.taught if n >= len(current.classes)}:
        recall, score = settings.learn.least_recall, None
        if given.by_person:
            recall, score = _TAUGHT_SHARE * recall, _TAUGHT_SCORE
        words.insert(0, check_found(detector, views, recall, score))
    return update, "; ".join(words)
