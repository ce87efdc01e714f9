"""From labelled samples to a checked update of the model, whether a cluster or a person gave the labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.decoding import Prototypes, class_boxes
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.plain import class_candidates
from o2exp_ros.inference.platt import Platt
from o2exp_ros.inference.prototype import read_prototypes
from o2exp_ros.inference.ranges import input_ranges, spanning
from o2exp_ros.learning.incremental import Learner
from o2exp_ros.learning.proof import LearningError, check_found, check_retention, exemplar_aps
from o2exp_ros.learning.pseudo_labels import PseudoLabelledSet
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.model_file import BSDET_RANGES, ModelFile
from o2exp_ros.model.weights import load_bsdet, weight_arrays
from o2exp_ros.structures.classes import ClassInfo
from o2exp_ros.structures.samples import Samples
from o2exp_ros.training.calibration import fit_platt
from o2exp_ros.training.exemplars import exemplar_arrays, herded_patches, read_exemplars
from o2exp_ros.training.patches import LabelledMaps
from o2exp_ros.training.scoring import Truth, rank

_ROUNDS = 3  # of training; the student labels the frames between them
_HELD_OUT_EVERY = 5  # of a class's frames
_MIN_LABELLED_FRAMES = 15  # to spare any that a person has labelled
_CALIBRATION_COPIES = 40
_MIN_RAW = 0.01
_TYPICAL = Platt(2.3, 2.4)  # of the base classes
_UNLABELLED = (
    0.8  # in log-odds; with no person's labels, about half of a class's "misses" are unsampled animals
)


@dataclass(frozen=True)
class UpdateInput:
    """What is to be learned."""

    classes: tuple[ClassInfo, ...]  # the model's, then any new ones
    taught: Sequence[int]
    samples: Samples
    jpegs: Mapping[int, bytes]  # the keyframes to learn from
    by_person: bool = False  # a cluster may hold known animals, so only a person overrules another class


def held_out_keyframes(given: UpdateInput) -> set[int]:
    """A fifth of each class's, but never one of a class that has too few to spare."""
    learned, least = given.samples.learned, _MIN_LABELLED_FRAMES if given.by_person else _HELD_OUT_EVERY
    showing = [
        sorted(given.jpegs.keys() & learned.keyframes[learned.labels == label].tolist())
        for label in given.taught
    ]
    held_out, needed = set[int](), {keyframe for own in showing if len(own) < least for keyframe in own}
    for own in sorted(showing, key=len):  # the rarest class chooses first
        free = [keyframe for keyframe in own if keyframe not in needed | held_out]
        count = len(own) // _HELD_OUT_EVERY - len(held_out.intersection(own))
        held_out.update(free[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY][: max(count, 0)])
        needed.update(set(own) - held_out)
    return held_out


def _platts(
    student: BSDet, prototypes: Prototypes, frames: Iterable[LabelledMaps], proposals: int, *, by_person: bool
) -> dict[int, Platt]:
    """For the classes of the prototypes."""
    found, truths = [], []
    for frame in frames:
        candidates = class_candidates(student, frame.maps, proposals)
        found.append(class_boxes(candidates, tuple(frame.size_wh[::-1]), prototypes, {}, _MIN_RAW))
        truths.append(Truth(frame.xyxy, frame.labels))
    fitted = {label: fit_platt(rank(found, truths, label), _TYPICAL) for label in prototypes}
    return {
        label: Platt(slope, offset + (0 if by_person else _UNLABELLED))
        for label, (slope, offset) in fitted.items()
    }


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
        detector, given.jpegs, given.samples, given.taught, held_out_keyframes(given)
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
    prototypes = {label: labelled.prototype(label) for label in given.taught if label >= len(base.classes)}
    unseen = labelled.unseen_frames(_CALIBRATION_COPIES if prototypes else 0, rng)
    platts = _platts(
        learner.student, prototypes, unseen, settings.detect.proposals, by_person=given.by_person
    )
    for label, prototype in prototypes.items():
        patches = herded_patches(
            learner.student, labelled.plain_frames(), label, settings.learn.exemplars_per_class
        )
        arrays |= exemplar_arrays(label, patches) | prototype.arrays(label) | platts[label].arrays(label)
    # Base classes that a person or the second look has labelled may look otherwise in this water.
    for label, prototype in read_prototypes(base.updated(current)).items():
        if label < len(base.classes) and label in (samples := given.samples.learned).labels:
            arrays |= prototype.widened(samples.embeddings[samples.labels == label]).arrays(label)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise LearningError("the weights are not finite")
    update = ModelFile(earlier | arrays, base.settings, given.classes, base.checksum)

    before = exemplar_aps(detector, held_out)
    if earlier:
        detector.swap(detector.prepare(base))
        before |= exemplar_aps(detector, held_out)
    detector.swap(detector.prepare(update))
    words = [check_retention(before, exemplar_aps(detector, held_out), settings.learn.most_forgetting)]
    if new := [label for label in given.taught if label >= len(current.classes)]:
        words.insert(
            0,
            check_found(
                detector, {label: labelled.unseen_views(label) for label in new}, settings.learn.least_recall
            ),
        )
    return update, "; ".join(words)
