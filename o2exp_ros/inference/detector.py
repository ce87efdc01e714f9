"""From a picture to boxes: BSDet and OpenSLD over one pass of the trunk."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.backend import ClassFinder, Features
from o2exp_ros.inference.decoding import (
    CLASS_IOU,
    class_boxes,
    distinct,
    final_boxes,
    unexplained,
    unknown_boxes,
)
from o2exp_ros.inference.engines import announce, create_backend
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.inference.organisms import read_organism_head
from o2exp_ros.inference.platt import Platts, read_platts
from o2exp_ros.inference.prototype import Prototype, read_prototypes
from o2exp_ros.inference.tiling import small_boxes, without_parts
from o2exp_ros.mission.reader import read_models
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import ClassInfo, Origin, Status, label_names, reviewed
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import fit, size_of

_DISCOVERED_CLAIM = 0.65
_SAME_OBJECT_IOU = 0.6
_CROWDED = 1 / 3  # objects shown for each proposal; an object takes about two
_MORE_PROPOSALS, _MAX_PROPOSALS = 4, 2000


class Floors(NamedTuple):
    """The least scores that are of interest."""

    named: float
    unknown: float

    def passed(self, found: Detections) -> Detections:
        return found[found.scores >= np.where(found.labels >= 0, self.named, self.unknown)]

    def lowered(self, named: float = 1, unknown: float = 1) -> "Floors":
        return Floors(min(self.named, named), min(self.unknown, unknown))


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
    platts: Platts


class Detector:
    def __init__(self, model: ModelFile, settings: Settings | None = None) -> None:
        """It uses the settings under `detect`, and `sample.mask`."""
        self.model, self.settings = model, settings or Settings()
        read_mask(self.settings.sample.mask)
        self.backend = create_backend(model, self.settings.detect)
        self._organisms = read_organism_head(model)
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

    def __call__(
        self, image: np.ndarray | FeatureMaps, min_score: float | None = None, *, tiled: bool = False
    ) -> Detections:
        """What a dive would show, in the picture's own pixels.

        With `min_score`, every candidate from that score up; an object may then have several classes.
        With `tiled`, a large picture is searched in tiles too, which takes longer.
        """
        features = self.features(image)
        still = image if tiled and isinstance(image, np.ndarray) else None
        candidates, size_wh = self.candidates(features, self.floors(min_score), still), size_of(features.bgr)
        return self.decode(candidates, size_wh, min_score).rescaled(size_wh, features.size_wh)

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

    def floors(self, min_score: float | None) -> Floors:
        settings, least = self.settings.detect, 1 if min_score is None else min_score
        return Floors(settings.class_score, settings.unknown_score).lowered(least, least)

    def _uncapped(self, find: Callable[[int], Detections], shown_score: float) -> Detections:
        """A crowded frame is searched again, with more proposals."""
        found = find(proposals := self.settings.detect.proposals)
        while (found.scores >= shown_score).sum() > _CROWDED * proposals and proposals < _MAX_PROPOSALS:
            found = find(proposals := min(proposals * _MORE_PROPOSALS, _MAX_PROPOSALS))
        return found

    def named(self, maps: Features, size_wh: tuple[int, int], least: float) -> Detections:
        """BSDet's boxes."""
        head = self.head
        found = self._uncapped(
            lambda count: class_boxes(
                head.find(maps, count), size_wh[::-1], head.prototypes, head.platts, least
            ),
            self.settings.detect.class_score,
        )
        return found[np.isin(found.labels, [c.id for c in head.classes if c.status != Status.ROLLED_BACK])]

    def unknown(self, maps: Features, size_wh: tuple[int, int], least: float) -> Detections:
        """OpenSLD's boxes."""
        find, prototypes = self.backend.find_unknown, self.head.prototypes
        return self._uncapped(
            lambda count: unknown_boxes(find(maps, count), size_wh[::-1], prototypes, least, self._organisms),
            self.settings.detect.unknown_score,
        )

    def candidates(
        self, features: FeatureMaps, floors: Floors, still: np.ndarray | None = None
    ) -> Detections:
        """Both detectors' boxes, at the detector's size. The `still` is the same picture, to be tiled."""
        size_wh = size_of(features.bgr)
        named = self.named(features.maps, size_wh, floors.named)

        def in_tile(bgr: np.ndarray) -> Detections:
            return self.named(self.backend.maps(np.ascontiguousarray(bgr)), size_of(bgr), floors.named)

        if still is not None:
            for small in small_boxes(still, self.model.settings.input_size, in_tile):
                kept = without_parts(small.rescaled(size_of(still), size_wh), self.confident(named))
                named = final_boxes(Detections.joined([named, kept]), size_wh[::-1], CLASS_IOU, min_side=0)
        return Detections.joined([named, self.unknown(features.maps, size_wh, floors.unknown)])

    def decode(
        self,
        candidates: Detections,
        size_wh: tuple[int, int],
        min_score: float | None = None,
        floors: Floors | None = None,
    ) -> Detections:
        """The last step. What BSDet recognises is not also unknown. `floors` go over the settings'."""
        named, unknown = candidates[candidates.labels >= 0].best_first(), candidates[candidates.labels < 0]
        found = Detections.joined([named, unexplained(unknown, self.confident(named))])
        found = self.confident(found, floors) if min_score is None else found[found.scores >= min_score]
        # A rejected class has had its say, so its objects are not unknown either.
        if not np.array_equal((shown := reviewed(found, self.classes)).labels, found.labels):
            found = final_boxes(shown, size_wh[::-1], _SAME_OBJECT_IOU, min_side=0)
        return self.unmasked(found, size_wh)

    def unmasked(self, found: Detections, size_wh: tuple[int, int]) -> Detections:
        mask = read_mask(self.settings.sample.mask)
        return found[~mask.hides(found.xyxy, size_wh)] if mask else found

    def confident(self, found: Detections, floors: Floors | None = None) -> Detections:
        """What is shown: one name for each object. A name that a person gave outranks a discovered one."""
        found = (floors or self.floors(None)).passed(found)
        claims = [_DISCOVERED_CLAIM if info.origin == Origin.DISCOVERED else 1 for info in self.classes]
        weights = np.where(found.labels >= 0, np.take(claims, found.labels, mode="clip"), 1)
        return found[np.sort(distinct(found.xyxy, found.scores * weights, _SAME_OBJECT_IOU))]

    def prepare(self, update: ModelFile) -> ClassHead:
        """The slow part of a swap. Another thread may be detecting meanwhile."""
        whole = replace(self.model, arrays=self.model.arrays | update.arrays, classes=update.classes)
        return ClassHead(
            whole.classes, self.backend.class_finder(whole), read_prototypes(whole), read_platts(whole)
        )

    def swap(self, head: ClassHead) -> None:
        """Call it between two frames."""
        self.head = head
