"""The frames that an update learns from, and their labels.

Samples carry their class, and BSDet labels what it already knows. The animals that were not
sampled are no negatives, so whatever looks like a class being taught is ignored until the
half-trained detector can vouch for it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

import numpy as np

from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.inference.decoding import unexplained
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.plain import as_maps, detect_classes, embed
from o2exp_ros.inference.prototype import Prototype
from o2exp_ros.learning.alteration import Alteration, altered
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.trunk import Maps
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.classes import IGNORED, UNKNOWN
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.structures.samples import Samples
from o2exp_ros.training.patches import LabelledMaps
from o2exp_ros.training.warping import warp_boxes

_DOUBT = 0.12  # score from which a detection may be right
_CONFIDENT_SCORE = 0.8  # score from which a known class stands, however like a taught one the animal is
_VOUCHED = 0.3  # score from which the student's word is taken
_SAME_OBJECT_IOU = 0.4
_TIGHTEST = 0.7  # of a cluster's prototype
# A tight class's prototype says more of what is not of it, so its agreement falls more steeply.
_TYPICALS, _POWERS = (0.62, 0.72), (1.5, 3.0)
_SAME_KIND = 0.6  # likeness from which a box is taken to be of a taught class
_ALIKE = 0.45  # likeness from which it may be
_OBJECT_BONUS, _OBJECT_GAIN = 0.25, 1.35  # on the likeness and the score of a box that OpenSLD finds too


def first_claims(layers: Sequence[Detections]) -> Detections:
    """The layers' boxes, less those on an object that an earlier layer has labelled."""
    kept = layers[0]
    for layer in layers[1:]:
        free = box_iou(layer.xyxy, kept.xyxy).max(1, initial=0) <= _SAME_OBJECT_IOU
        kept = Detections.joined([kept, layer[free]])
    return kept


def _ignored(found: Detections) -> Detections:
    return Detections.labelled(found.xyxy, IGNORED)


@dataclass
class TrainingFrame:
    """A frame, with its altered copies."""

    bgr: np.ndarray
    maps: Maps
    given: Detections  # the samples
    sure: Detections
    doubtful: Detections
    objects: np.ndarray  # (N, 4): the unknown ones that are clear enough to be sampled
    found: Detections  # by the student: of a taught class, or ignored
    copies: list[tuple[Maps, Alteration]] = field(default_factory=list)

    def labelled(self) -> list[LabelledMaps]:
        """The frame itself comes first."""
        sure = first_claims([self.given, self.sure, self.found[self.found.labels >= 0]])
        doubtful = first_claims([self.found[self.found.labels < 0], self.doubtful])
        boxes = first_claims([sure, unexplained(doubtful, sure)])
        frames = [LabelledMaps(self.maps, boxes.xyxy, boxes.labels)]
        for maps, alteration in self.copies:
            shown = Detections.joined([boxes, Detections.labelled(alteration.cutouts, UNKNOWN)])
            frames.append(LabelledMaps(maps, warp_boxes(shown.xyxy, alteration.view), shown.labels))
        return frames


class PseudoLabelledSet:
    def __init__(
        self,
        detector: Detector,
        jpegs: Mapping[int, bytes],
        samples: Samples,
        taught: Sequence[int],
        held_out: Collection[int],
        junk: Samples | None,
        *,
        by_person: bool,
    ) -> None:
        """The keyframes that are `held_out` are labelled too, but not learned from.

        A cluster holds only the clearest of its kind, so its labels are spread further than a person's.
        """
        self.detector, self.taught = detector, np.array(taught)
        self._space = dive_space(samples)
        self._prototypes = [
            Prototype.of(samples.embeddings[samples.is_learned & (samples.labels == n)], self._space)
            for n in taught
        ]
        if not by_person:
            self._prototypes = [replace(p, typical=p.typical.clip(max=_TIGHTEST)) for p in self._prototypes]
        self._object_score = np.inf if by_person else detector.settings.sample.least_score
        given = Samples.joined([samples.learned, *([] if junk is None else [junk])])
        frames = {
            keyframe: self._frame(
                decode_image(jpeg, f"keyframe {keyframe}"), given[given.keyframes == keyframe]
            )
            for keyframe, jpeg in jpegs.items()
        }
        self._frames = [frame for keyframe, frame in frames.items() if keyframe not in held_out]
        self._held_out = [frame for keyframe, frame in frames.items() if keyframe in held_out]

    def _copy(self, frame: TrainingFrame, rng: np.random.Generator) -> tuple[Maps, Alteration]:
        copy, alteration = altered(frame.bgr, np.vstack([frame.given.xyxy, frame.sure.xyxy]), rng)
        return as_maps(self.detector.backend.one_off_maps(copy)), alteration

    def add_copies(self, count: int, rng: np.random.Generator) -> None:
        for frame in islice(cycle(self._frames), count):
            maps, alteration = self._copy(frame, rng)
            frame.copies.append(([level.half() for level in maps], alteration))  # to spare memory

    def held_out_frames(self) -> list[LabelledMaps]:
        """The student's own word does not count in them."""
        return [replace(frame, found=_ignored(frame.found)).labelled()[0] for frame in self._held_out]

    def new_copies(self, copies: int, rng: np.random.Generator) -> Iterator[LabelledMaps]:
        for frame in islice(cycle(self._frames), copies):
            yield replace(frame, copies=[self._copy(frame, rng)]).labelled()[1]

    def unseen_views(self, label: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pictures with the class's samples: those held out and their mirror images.

        If it has too few frames to spare any, they are the mirror images of those that it learned from.
        """
        held_out, learned = (
            [(f.bgr, f.given.xyxy[f.given.labels == label]) for f in frames if label in f.given.labels]
            for frames in (self._held_out, self._frames)
        )
        return held_out + [
            (bgr[:, ::-1], xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [bgr.shape[1], 0] * 2)
            for bgr, xyxy in held_out or learned
        ]

    def _likeness(self, maps: Maps, xyxy: np.ndarray) -> np.ndarray:
        """(N, taught)."""
        embeddings = embed(maps, xyxy)
        return np.column_stack([prototype.likeness(embeddings) for prototype in self._prototypes])

    def _frame(self, bgr: np.ndarray, samples: Samples) -> TrainingFrame:
        features = self.detector.features(bgr)
        maps, found = as_maps(features.maps), self.detector(features, _DOUBT)
        likeness, named = self._likeness(maps, found.xyxy).max(1), found.labels >= 0
        contested = (likeness >= _SAME_KIND) & (found.scores < _CONFIDENT_SCORE)
        is_object = ~named & (found.scores >= self._object_score)
        doubtful = _ignored(found[named | (likeness + _OBJECT_BONUS * is_object >= _ALIKE)])
        return TrainingFrame(
            bgr,
            maps,
            given=Detections.labelled(samples.xyxy, samples.labels),
            sure=self.detector.confident(found[named & ~contested]),
            doubtful=first_claims([doubtful, self.detector.confident(found[~named])]),
            objects=found.xyxy[is_object],
            found=found[:0],
        )

    def relabel(self, student: BSDet) -> None:
        """Add what the student finds of the taught classes, where its appearance agrees."""
        for frame in (*self._frames, *self._held_out):
            found = detect_classes(
                student, frame.maps, frame.bgr.shape[:2], self.detector.settings.detect.proposals
            )
            is_object = box_iou(found.xyxy, frame.objects).max(1, initial=0) > _SAME_OBJECT_IOU
            found = replace(found, scores=found.scores * np.where(is_object, _OBJECT_GAIN, 1))
            kept = np.isin(found.labels, self.taught) & (found.scores >= _DOUBT)
            found = found[kept]
            likeness = self._likeness(frame.maps, found.xyxy) + _OBJECT_BONUS * is_object[kept, None]
            agrees = (self.taught[likeness.argmax(1)] == found.labels) & (likeness.max(1) >= _ALIKE)
            vouched = agrees & (likeness.max(1) >= _SAME_KIND) & (found.scores >= _VOUCHED)
            frame.found = Detections.joined(
                [unexplained(found[vouched], frame.given), _ignored(found[agrees])]
            )

    def reconciled(self, exemplar: LabelledMaps) -> LabelledMaps:
        """An earlier exemplar, in which what was unknown then is no negative of the class that it now is."""
        alike = self._likeness(exemplar.maps, exemplar.xyxy).max(1) >= _SAME_KIND
        return replace(
            exemplar, labels=np.where(alike & (exemplar.labels == UNKNOWN), IGNORED, exemplar.labels)
        )

    def prototype(self, label: int) -> Prototype:
        boxes = [embed(frame.maps, frame.xyxy[frame.labels == label]) for frame in self.frames()]
        prototype = Prototype.of(np.concatenate(boxes), self._space, len(boxes) / len(self._frames))
        return replace(prototype, power=np.array(np.interp(prototype.typical, _TYPICALS, _POWERS)))

    def plain_frames(self) -> list[LabelledMaps]:
        return [frame.labelled()[0] for frame in self._frames]

    def frames(self) -> list[LabelledMaps]:
        return [maps for frame in self._frames for maps in frame.labelled()]
