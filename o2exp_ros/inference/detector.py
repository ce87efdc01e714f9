"""Both detectors over one pass of the trunk, on the best backend that this computer and the model allow."""

import ctypes
import logging
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import DetectSettings
from o2exp_ros.inference.backend import Backend, ClassCandidates, ClassFinder, Features, UnknownCandidates
from o2exp_ros.inference.decoding import class_boxes, distinct, final_boxes, unexplained, unknown_boxes
from o2exp_ros.inference.prototype import Prototype, read_prototypes
from o2exp_ros.model.model_file import TRUNK_GRAPH, ModelFile
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN, ClassInfo
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import fit

_log = logging.getLogger(__name__)

_DISCOVERED_CLAIM = 0.65
_SAME_OBJECT_IOU = 0.6


def _has_gpu() -> bool:
    """Importing torch takes seconds and 700 MB, so it is asked only where there is a driver."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    from o2exp_ros.model.network import best_device

    return best_device().type == "cuda"


def chosen_engine(model: ModelFile, settings: DetectSettings) -> str:
    """`detect.engine`, with `auto` decided."""
    wanted = settings.engine
    if wanted in ("auto", "cuda") and _has_gpu():
        return "cuda"
    if wanted in ("auto", "openvino") and TRUNK_GRAPH in model.arrays:
        return "openvino"
    if wanted == "cuda":
        raise InputError("detect.engine is cuda, but there is no usable NVIDIA GPU")
    if wanted == "openvino":
        raise InputError("detect.engine is openvino, but the model is not calibrated; see `o2exp calibrate`")
    return "torch"


def check_engine(model: ModelFile, settings: DetectSettings) -> None:
    """Refuse an engine that cannot be had, before anything is started or written."""
    if settings.engine != "auto":
        chosen_engine(model, settings)


def _backend(model: ModelFile, settings: DetectSettings) -> Backend:
    """Each is imported when chosen: a GPU server may lack OpenVINO, and OpenVINO needs no torch."""
    chosen = chosen_engine(model, settings)
    if chosen == "cuda":
        from o2exp_ros.inference.cuda import CudaBackend

        return CudaBackend(model, settings)
    if chosen == "openvino":
        from o2exp_ros.inference.int8.backend import Int8Backend

        return Int8Backend(model, settings)
    if settings.engine == "auto":
        _log.warning(
            "this model is not calibrated for int8, so it runs slowly; start a new mission, with the shipped "
            "model or with one from `o2exp calibrate`"
        )
    from o2exp_ros.inference.plain import PlainBackend

    return PlainBackend(model, settings)


@cache
def _announce(description: str) -> None:
    """Once, although each update makes an engine."""
    _log.info("running on %s", description)


@dataclass(frozen=True)
class ClassHead:
    """All that a hot swap exchanges."""

    classes: tuple[ClassInfo, ...]
    find: ClassFinder
    prototypes: dict[int, Prototype]


class Detector:
    def __init__(self, model: ModelFile, settings: DetectSettings) -> None:
        self.model, self.settings, self.backend = model, settings, _backend(model, settings)
        self.current = self.prepare(model)
        _announce(self.backend.description)

    @property
    def classes(self) -> tuple[ClassInfo, ...]:
        return self.current.classes

    def prepare(self, update: ModelFile) -> ClassHead:
        """The slow part of a swap. Another thread may be detecting meanwhile."""
        whole = replace(self.model, arrays=self.model.arrays | update.arrays, classes=update.classes)
        return ClassHead(whole.classes, self.backend.class_finder(whole), read_prototypes(whole))

    def swap(self, prepared: ClassHead) -> None:
        """Call it between two frames."""
        self.current = prepared

    def review(self, classes: tuple[ClassInfo, ...]) -> None:
        """Take the names and fates of its classes from these, which may be a later model's."""
        if len(classes) >= len(self.classes):
            own = classes[: len(self.classes)]
            lacking = (replace(info, fate=None) if info.counts_as >= len(own) else info for info in own)
            self.current = replace(self.current, classes=tuple(lacking))

    def warm_up(self, size_wh: tuple[int, int]) -> None:
        """Compile for frames of this shape now, and not when the first one comes."""
        bgr = self.fitted(np.zeros((*size_wh[::-1], 3), np.uint8))
        maps = self.maps(bgr)
        self.embed_two_ways(bgr, maps, self.detect(maps, bgr.shape[:2]).xyxy)

    def fitted(self, bgr: np.ndarray) -> np.ndarray:
        return fit(bgr, self.model.settings.input_size)

    def maps(self, bgr: np.ndarray) -> Features:
        return self.backend.maps(bgr)

    def candidates(self, maps: Features) -> tuple[ClassCandidates, UnknownCandidates]:
        return self.current.find(maps), self.backend.find_unknown(maps)

    def detect(self, maps: Features, size_hw: tuple[int, ...]) -> Detections:
        """Every candidate, however weak."""
        return self.decoded(*self.candidates(maps), size_hw, weak=True)

    def sightings(self, maps: Features, size_hw: tuple[int, ...]) -> Detections:
        """The `confident` part of `detect`, without the work on the rest."""
        return self.decoded(*self.candidates(maps), size_hw, weak=False)

    def decoded(
        self, classes: ClassCandidates, others: UnknownCandidates, size_hw: tuple[int, ...], *, weak: bool
    ) -> Detections:
        """What BSDet recognises is not also unknown."""
        prototypes, settings = self.current.prototypes, self.settings
        named = class_boxes(classes, size_hw, prototypes, 0 if weak else settings.class_score)
        unknown = unknown_boxes(others, size_hw, prototypes, 0 if weak else settings.unknown_score)
        fates = np.array([*(info.counts_as for info in self.classes), UNKNOWN])  # UNKNOWN indexes the last
        named = named[fates[named.labels] != UNKNOWN]
        found = Detections.joined([named, unexplained(unknown, self.confident(named))])
        found = found if weak else self.confident(found)
        if (fates[found.labels] == found.labels).all():
            return found
        # A rejected class has had its say, so its objects are not unknown either.
        found = replace(found, labels=fates[found.labels])
        return final_boxes(found[found.labels != BACKGROUND], size_hw, _SAME_OBJECT_IOU)

    def confident(self, found: Detections) -> Detections:
        """What is shown: one name for each object. A name that a person gave outranks a discovered one."""
        least = np.where(found.labels >= 0, self.settings.class_score, self.settings.unknown_score)
        found = found[found.scores >= least]
        claims = [_DISCOVERED_CLAIM if info.origin == "discovered" else 1 for info in self.classes]
        weights = np.where(found.labels >= 0, np.take(claims, found.labels, mode="clip"), 1)
        return found[np.sort(distinct(found.xyxy, found.scores * weights, _SAME_OBJECT_IOU))]

    def embed_two_ways(self, bgr: np.ndarray, maps: Features, xyxy: np.ndarray) -> np.ndarray:
        """`embed`, averaged with that of the turned picture, so that animals sort by kind and not by pose."""
        width, embed = bgr.shape[1], self.backend.embed
        turned = np.column_stack([xyxy[:, 1], width - xyxy[:, 2], xyxy[:, 3], width - xyxy[:, 0]])
        return (
            embed(maps, xyxy) + embed(self.maps(cv2.rotate(bgr, cv2.ROTATE_90_COUNTERCLOCKWISE)), turned)
        ) / 2
