"""From labelled samples to a checked update of the model, whether a cluster or a person gave the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.prototype import read_prototypes
from o2exp_ros.inference.ranges import input_ranges, spanning
from o2exp_ros.learning.incremental import Learner
from o2exp_ros.learning.pseudo_labels import PseudoLabelledSet
from o2exp_ros.learning.retention import held_out_aps
from o2exp_ros.model.model_file import BSDET_RANGES, ModelFile
from o2exp_ros.model.weights import load_bsdet, weight_arrays
from o2exp_ros.structures.classes import ClassInfo
from o2exp_ros.structures.samples import Samples
from o2exp_ros.training.exemplars import exemplar_arrays, herded_patches, read_exemplars

_ROUNDS = 3  # of training; the student labels the frames between them
_ONE_CLASS_LEEWAY = 4  # a single class has few held-out exemplars, so its AP is noisier than the mean


class LearningError(Exception):
    """The new model is not fit to use."""


@dataclass(frozen=True)
class UpdateInput:
    """What is to be learned."""

    classes: tuple[ClassInfo, ...]  # the model's, then any new ones
    taught: Sequence[int]
    samples: Samples
    jpegs: Mapping[int, bytes]  # the keyframes to learn from
    by_person: bool = False  # a cluster may hold known animals, so only a person overrules another class


def _retention(before: Mapping[int, float], after: Mapping[int, float], most_forgetting: float) -> str:
    if not before:
        return "the model has too few exemplars to check for forgetting"
    was, now = np.array([(ap, after[label]) for label, ap in before.items()]).T
    words = f"mAP on held-out exemplars {100 * was.mean():.0f} -> {100 * now.mean():.0f}"
    if max((was - now).mean(), (was - now).max() / _ONE_CLASS_LEEWAY) > most_forgetting:
        raise LearningError(f"it forgot: {words}, {100 * (was - now).max():.0f} points in one class")
    return words


def learn(
    detector: Detector, base: ModelFile, current: ModelFile, given: UpdateInput, settings: Settings
) -> tuple[ModelFile, str]:
    """The update that follows `current`, which the detector runs, and a word on how much it forgot.

    `current` is the base model itself, or an update of it.
    """
    rng = np.random.default_rng([settings.learn.seed, len(given.samples)])
    torch.manual_seed(int(rng.integers(2**31)))
    earlier = {} if current.checksum == base.checksum else current.arrays
    labelled = PseudoLabelledSet(
        detector, given.jpegs, given.samples, given.taught, settings.learn.copies, rng
    )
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

    before: dict[int, float] = {}
    for teacher in reversed(teachers):
        before |= held_out_aps(teacher, held_out)
    retention = _retention(before, held_out_aps(learner.student, held_out), settings.learn.most_forgetting)
    arrays = weight_arrays(learner.student, "bsdet.")
    if BSDET_RANGES in base.arrays:  # the base model's ranges stand for other water than this dive's
        here = input_ranges(
            learner.student.neck, learner.student.rpn, (f.maps for f in labelled.plain_frames())
        )
        arrays[BSDET_RANGES] = spanning(base.arrays[BSDET_RANGES], here)
    for label in (label for label in given.taught if label >= len(base.classes)):
        count = settings.learn.exemplars_per_class
        patches = herded_patches(learner.student, labelled.plain_frames(), label, count)
        arrays |= exemplar_arrays(label, patches) | labelled.prototype(label).arrays(label)
    # Base classes that a person has labelled may look otherwise here than in base training.
    for label, prototype in read_prototypes(base.updated(current)).items():
        if label < len(base.classes) and label in (samples := given.samples.learned).labels:
            arrays |= prototype.widened(samples.embeddings[samples.labels == label]).arrays(label)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise LearningError("the weights are not finite")
    return ModelFile(earlier | arrays, base.settings, given.classes, base.checksum), retention
