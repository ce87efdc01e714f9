"""From a picture to boxes: BSDet and OpenSLD over one pass of the trunk."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.backend import ClassCandidates, ClassFinder, Features, UnknownCandidates
from o2exp_ros.inference.decoding import class_boxes, distinct, final_boxes, unexplained, unknown_boxes
from o2exp_ros.inference.engines import announce, create_backend
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.inference.prototype import Prototype, read_prototypes
from o2exp_ros.mission.reader import read_models
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import ClassInfo, Origin, Status, label_names, reviewed
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import fit, size_of

_DISCOVERED_CLAIM = 0.65
_SAME_OBJECT_IOU = 0.6

Candidates = tuple[ClassCandidates, UnknownCandidates]


@dataclass(frozen=True)
class FeatureMaps:
    """A picture after the trunk, which no update changes."""

    bgr: np.ndarray  # at the detector's size
    size_wh: tuple[int, int]  # of the picture as it was given
    maps: Features


@dataclass(frozen=True)
class ClassHead:
    """All that a hot swap exchanges."""

    classes: tuple[ClassInfo, ...]
    find: ClassFinder
    prototypes: dict[int, Prototype]


class Detector:
    def __init__(self, model: ModelFile, settings: Settings | None = None) -> None:
        """It uses the settings under `detect`, and `sample.mask`."""
        self.model, self.settings = model, settings or Settings()
        read_mask(self.settings.sample.mask)
        self.backend = create_backend(model, self.settings.detect)
        self.head = self.prepare(model)
        announce(self.backend.description)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, settings: Settings | None = None) -> Self:
        """From a model file or a mission's folder, or else the shipped model."""
        base, newest = read_models(None if path is None else Path(path))
        return cls(base.updated(newest), settings)

    @property
    def classes(self) -> tuple[ClassInfo, ...]:
        return self.head.classes

    @property
    def names(self) -> dict[int, str]:
        """Of each label that it can give."""
        return label_names(self.classes)

    def __call__(self, image: np.ndarray | FeatureMaps, min_score: float | None = None) -> Detections:
        """What a dive would show, in the picture's own pixels.

        With `min_score`, every candidate from that score up; an object may then have several classes.
        """
        features = self.features(image)
        return self.decode(features, self.candidates(features), min_score)

    def features(self, image: np.ndarray | FeatureMaps) -> FeatureMaps:
        """The first step, which another thread may take for the next picture meanwhile."""
        if isinstance(image, FeatureMaps):
            return image
        if not (
            isinstance(image, np.ndarray)
            and image.shape[2:] == (3,)
            and image.dtype == np.uint8
            and image.size
        ):
            raise InputError("expected a BGR picture: a uint8 array of the shape (height, width, 3)")
        bgr = np.ascontiguousarray(self.fitted(image))
        return FeatureMaps(bgr, size_of(image), self.backend.maps(bgr))

    def fitted(self, bgr: np.ndarray) -> np.ndarray:
        return fit(bgr, self.model.settings.input_size)

    def candidates(self, features: FeatureMaps) -> Candidates:
        return self.head.find(features.maps), self.backend.find_unknown(features.maps)

    def decode(
        self, features: FeatureMaps, candidates: Candidates, min_score: float | None = None
    ) -> Detections:
        """The last step. What BSDet recognises is not also unknown."""
        size_wh, prototypes, settings = size_of(features.bgr), self.head.prototypes, self.settings.detect
        floors = [settings.class_score, settings.unknown_score]
        floors = floors if min_score is None else [min(min_score, floor) for floor in floors]
        named = class_boxes(candidates[0], size_wh[::-1], prototypes, floors[0])
        named = named[np.isin(named.labels, [c.id for c in self.classes if c.status != Status.ROLLED_BACK])]
        unknown = unknown_boxes(candidates[1], size_wh[::-1], prototypes, floors[1])
        found = Detections.joined([named, unexplained(unknown, self.confident(named))])
        found = self.confident(found) if min_score is None else found[found.scores >= min_score]
        # A rejected class has had its say, so its objects are not unknown either.
        if not np.array_equal((shown := reviewed(found, self.classes)).labels, found.labels):
            found = final_boxes(shown, size_wh[::-1], _SAME_OBJECT_IOU)
        return self.unmasked(found, size_wh).rescaled(size_wh, features.size_wh)

    def unmasked(self, found: Detections, size_wh: tuple[int, int]) -> Detections:
        mask = read_mask(self.settings.sample.mask)
        return found[~mask.hides(found.xyxy, size_wh)] if mask else found

    def confident(self, found: Detections) -> Detections:
        """What is shown: one name for each object. A name that a person gave outranks a discovered one."""
        settings = self.settings.detect
        found = found[
            found.scores >= np.where(found.labels >= 0, settings.class_score, settings.unknown_score)
        ]
        claims = [_DISCOVERED_CLAIM if info.origin == Origin.DISCOVERED else 1 for info in self.classes]
        weights = np.where(found.labels >= 0, np.take(claims, found.labels, mode="clip"), 1)
        return found[np.sort(distinct(found.xyxy, found.scores * weights, _SAME_OBJECT_IOU))]

    def prepare(self, update: ModelFile) -> ClassHead:
        """The slow part of a swap. Another thread may be detecting meanwhile."""
        whole = replace(self.model, arrays=self.model.arrays | update.arrays, classes=update.classes)
        return ClassHead(whole.classes, self.backend.class_finder(whole), read_prototypes(whole))

    def swap(self, head: ClassHead) -> None:
        """Call it between two frames."""
        self.head = head
