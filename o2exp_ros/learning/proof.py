"""Checking an update on the detector that is to run it: with its precision, prototypes and thresholds."""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np

from o2exp_ros.config.reading import overridden
from o2exp_ros.inference.detector import Detector
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.training.patches import PATCH_SIZE, LabelledMaps, batched
from o2exp_ros.training.scoring import Truth, rank

_ONE_CLASS_LEEWAY = 4  # a single class has few held-out exemplars, so its AP is noisier than the mean
_SAME_OBJECT_IOU = 0.4


class LearningError(Exception):
    """The new model is not fit to use."""


class NotFoundError(LearningError):
    """It does not find some of the classes that it was to learn."""

    def __init__(self, message: str, labels: Sequence[int]) -> None:
        super().__init__(message)
        self.labels = labels


def exemplar_aps(detector: Detector, patches: Sequence[LabelledMaps]) -> dict[int, float]:
    """The AP of each of its classes that the patches show."""
    device, size = detector.backend.device, (PATCH_SIZE, PATCH_SIZE)
    found = [detector.named(batched([patch], device)[0], size, 0) for patch in patches]
    truths = [Truth(patch.xyxy, patch.labels) for patch in patches]
    rankings = {label: rank(found, truths, label) for label in detector.names if label >= 0}
    return {label: ranking.average_precision for label, ranking in rankings.items() if ranking.true_count}


def check_retention(before: Mapping[int, float], after: Mapping[int, float], most_forgetting: float) -> str:
    if not before:
        return "the model has too few exemplars to check for forgetting"
    was, now = np.array([(ap, after[label]) for label, ap in before.items()]).T
    words = f"mAP on held-out exemplars {100 * was.mean():.0f} -> {100 * now.mean():.0f}"
    if max((was - now).mean(), (was - now).max() / _ONE_CLASS_LEEWAY) > most_forgetting:
        raise LearningError(f"it forgot: {words}, {100 * (was - now).max():.0f} points in one class")
    return words


def check_found(
    detector: Detector,
    views: Mapping[int, Sequence[tuple[np.ndarray, np.ndarray]]],
    least_recall: float,
    min_score: float | None,
) -> str:
    """Each class must be found on enough of its boxes, in these pictures that it did not learn from."""
    hits, detector = {}, copy(detector)
    detector.settings = overridden(detector.settings, {"sample.mask": ""})  # it does not fit a mirror image
    for label, pictures in views.items():
        shown = (detector(bgr, min_score) for bgr, _ in pictures)
        hits[label] = np.concatenate(
            [
                _is_shown(xyxy, found[found.labels == label])
                for (_, xyxy), found in zip(pictures, shown, strict=True)
            ]
        )
    words = {
        label: f"{detector.classes[label].name} in {own.sum()} of {len(own)}" for label, own in hits.items()
    }
    if failed := [label for label, own in hits.items() if own.mean() < least_recall]:
        raise NotFoundError(f"it finds {', '.join(words[label] for label in failed)} held-out views", failed)
    return f"finds {', '.join(words.values())} held-out views"


def _is_shown(xyxy: np.ndarray, found: Detections) -> np.ndarray:
    return box_iou(xyxy, found.xyxy).max(1, initial=0) >= _SAME_OBJECT_IOU
