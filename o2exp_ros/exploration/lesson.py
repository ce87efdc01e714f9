"""The frames that an update learns from, labelled without a person.

Samples carry their cluster's label, and BSDet labels what it already knows. The animals that were
not sampled are no negatives, so whatever looks like a class being taught is ignored until the
half-trained detector can vouch for it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from o2exp_ros.classes import IGNORED, UNKNOWN
from o2exp_ros.detections import Detections, box_iou
from o2exp_ros.exploration.appearance import AppearanceSpace
from o2exp_ros.exploration.detclust import unit
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.trunk import colour_statistics
from o2exp_ros.runtime.decoding import detect_classes
from o2exp_ros.runtime.engine import Engine
from o2exp_ros.runtime.prototype import Prototype, embed
from o2exp_ros.samples import Samples
from o2exp_ros.sources.images import decode_image
from o2exp_ros.training.cutouts import paste_cutout
from o2exp_ros.training.patches import LabelledMaps

_DOUBT = 0.15  # score from which a detection may be right
_SAME_OBJECT_IOU = 0.4
_CUTOUTS = 4
_SAME_KIND = 0.5  # likeness from which the student's word is taken
_ALIKE = 0.3  # likeness from which an unlabelled box may be of a taught class


def richest_keyframes(samples: Samples, taught: Sequence[int], count: int) -> list[int]:
    """The keyframes with the most samples of each taught class, the classes taking turns."""
    ranked = [
        (rank, keyframe)
        for label in taught
        for rank, (keyframe, _) in enumerate(
            Counter(samples.keyframes[samples.labels == label].tolist()).most_common()
        )
    ]
    return list(dict.fromkeys(keyframe for _, keyframe in sorted(ranked)))[: max(count, len(taught))]


def first_claims(layers: Sequence[Detections]) -> Detections:
    """The layers' boxes, less those on an object that an earlier layer has labelled."""
    kept = layers[0]
    for layer in layers[1:]:
        kept = Detections.joined(
            [kept, layer[box_iou(layer.xyxy, kept.xyxy).max(1, initial=0) <= _SAME_OBJECT_IOU]]
        )
    return kept


def _labelled(found: Detections, labels: int | np.ndarray) -> Detections:
    return replace(found, labels=np.broadcast_to(labels, len(found)))


@dataclass
class _Page:
    """A frame as it is, and an altered copy: mirrored, zoomed, and with shapes that are no class."""

    size_hw: tuple[int, ...]
    sure: Detections
    doubtful: Detections
    plain: LabelledMaps
    altered: LabelledMaps  # holds the pasted shapes' boxes
    scale: np.ndarray
    shift: np.ndarray

    def labelled(self) -> tuple[LabelledMaps, LabelledMaps]:
        boxes = first_claims([self.sure, self.doubtful])
        ends = boxes.xyxy.reshape(-1, 2, 2) * self.scale + self.shift
        xyxy = np.vstack([np.hstack([ends.min(1), ends.max(1)]), self.altered.xyxy])
        return (
            replace(self.plain, xyxy=boxes.xyxy, labels=boxes.labels),
            replace(self.altered, xyxy=xyxy, labels=np.append(boxes.labels, self.altered.labels)),
        )


class Lesson:
    def __init__(
        self,
        engine: Engine,
        jpegs: Mapping[int, bytes],
        samples: Samples,
        taught: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        self.engine, self._rng, self.taught = engine, rng, np.array(taught)
        self._space = AppearanceSpace(samples)
        members = [self._space(samples.embeddings[samples.labels == label]) for label in taught]
        self._centres = unit(np.array([features.mean(0) for features in members]))
        self._typical = np.array(
            [np.median(f @ centre) for f, centre in zip(members, self._centres, strict=True)]
        )
        self._pages = [
            self._page(decode_image(jpeg, f"keyframe {keyframe}"), samples[samples.keyframes == keyframe])
            for keyframe, jpeg in jpegs.items()
        ]

    def _likeness(self, frame: LabelledMaps, found: Detections | LabelledMaps) -> np.ndarray:
        """(N, taught): 1 is as like a class as its typical sample."""
        return self._space(embed(frame.maps, found.xyxy)) @ self._centres.T / self._typical

    def _page(self, bgr: np.ndarray, samples: Samples) -> _Page:
        engine = self.engine
        plain = LabelledMaps(engine.maps(bgr), np.zeros((0, 4)), np.zeros(0, int))
        found = engine.detect(plain.maps, bgr.shape[:2])
        named = found[(found.labels >= 0) & (found.scores >= _DOUBT)]
        unknown = found[found.labels == UNKNOWN]
        alike = self._likeness(plain, unknown).max(1) >= _ALIKE
        clustered = samples[samples.labels >= 0]
        sure = first_claims(
            [
                Detections.untracked(clustered.xyxy, clustered.scores, clustered.labels),
                engine.confident(named),
            ]
        )
        doubtful = first_claims(
            [_labelled(unknown[alike], IGNORED), _labelled(named, IGNORED), engine.confident(unknown[~alike])]
        )
        return _Page(bgr.shape[:2], sure, doubtful, plain, *self._altered(bgr, sure.xyxy))

    def _altered(self, bgr: np.ndarray, objects: np.ndarray) -> tuple[LabelledMaps, np.ndarray, np.ndarray]:
        rng, canvas, taken = self._rng, bgr.astype(np.float32), objects
        spread = colour_statistics(bgr)[1]
        for _ in range(_CUTOUTS):
            if (box := paste_cutout(canvas, bgr, spread, taken, rng)) is not None:
                taken = np.vstack([taken, box])
        size_wh = np.array(bgr.shape[1::-1])
        zoomed_wh = np.maximum(size_wh * np.exp(rng.uniform(-0.45, 0.2)), 1).astype(int)
        scale, shift = zoomed_wh / size_wh * [-1, 1], zoomed_wh * [1, 0]
        maps = self.engine.maps(cv2.flip(cv2.resize(canvas.astype(np.uint8), zoomed_wh.tolist()), 1))
        ends = taken[len(objects) :].reshape(-1, 2, 2) * scale + shift
        return (
            LabelledMaps(maps, np.hstack([ends.min(1), ends.max(1)]), np.full(len(ends), UNKNOWN)),
            scale,
            shift,
        )

    def relabel(self, student: BSDet) -> None:
        """Add what the student finds of the taught classes, where its appearance agrees."""
        settings = self.engine.settings
        for page in self._pages:
            found = detect_classes(student, page.plain.maps, page.size_hw, settings.proposals)
            found = found[np.isin(found.labels, self.taught)]
            likeness = self._likeness(page.plain, found)
            agrees = (self.taught[likeness.argmax(1)] == found.labels) & (likeness.max(1) >= _ALIKE)
            vouched = self.engine.plausible(found[agrees & (likeness.max(1) >= _SAME_KIND)])
            page.sure, found = first_claims([page.sure, vouched]), found[agrees]
            page.doubtful = first_claims([_labelled(found[found.scores >= _DOUBT], IGNORED), page.doubtful])

    def reconciled(self, exemplar: LabelledMaps) -> LabelledMaps:
        """An earlier exemplar, in which what was unknown then is no negative of the class that it now is."""
        now_taught = (exemplar.labels == UNKNOWN) & (self._likeness(exemplar, exemplar).max(1) >= _SAME_KIND)
        return replace(exemplar, labels=np.where(now_taught, IGNORED, exemplar.labels))

    def prototype(self, label: int) -> Prototype:
        boxes = [embed(frame.maps, frame.xyxy[frame.labels == label]) for frame in self.frames()]
        features = self._space(np.concatenate(boxes))
        centre = unit(features.mean(0))
        return Prototype(self._space.origin, self._space.scale, centre, features @ centre)

    def plain_frames(self) -> list[LabelledMaps]:
        return [page.labelled()[0] for page in self._pages]

    def frames(self) -> list[LabelledMaps]:
        return [frame for page in self._pages for frame in page.labelled()]
