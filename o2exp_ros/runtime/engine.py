"""Both detectors over one pass of the trunk."""

import numpy as np
import torch
from torchvision.ops import nms

from o2exp_ros.detections import Detections
from o2exp_ros.frame import fit
from o2exp_ros.model.network import best_device
from o2exp_ros.model.trunk import Maps, to_input
from o2exp_ros.model.weights import load_bsdet, load_network
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.runtime.decoding import detect_classes, detect_unknown, unexplained
from o2exp_ros.runtime.prototype import embed, read_prototypes
from o2exp_ros.settings import DetectSettings

_DISCOVERED_CLAIM = 0.65
_SAME_OBJECT_IOU = 0.6


class Engine:
    def __init__(self, model: ModelFile, settings: DetectSettings) -> None:
        self.settings = settings
        self.network = load_network(model, best_device())
        self.classes, self._prototypes = model.classes, read_prototypes(model)

    def swap(self, update: ModelFile) -> None:
        """Take the update's BSDet. Call it between two frames."""
        self.network.bsdet = load_bsdet(update, self.network)
        self.classes, self._prototypes = update.classes, self._prototypes | read_prototypes(update)

    def fitted(self, bgr: np.ndarray) -> np.ndarray:
        return fit(bgr, self.network.settings.input_size)

    @torch.no_grad()
    def maps(self, bgr: np.ndarray) -> Maps:
        return self.network.trunk(to_input(bgr, self.network.device))

    def detect(self, maps: Maps, size_hw: tuple[int, ...]) -> Detections:
        """Every candidate, however weak. What BSDet recognises is not also unknown."""
        named = detect_classes(self.network.bsdet, maps, size_hw, self.settings.proposals, self._prototypes)
        unknown = detect_unknown(self.network.opensld, maps, size_hw, self.settings, self._prototypes)
        return Detections.joined([named, unexplained(unknown, self.confident(named))])

    def confident(self, found: Detections) -> Detections:
        """What is shown: one name for each object. A name that a person gave outranks a discovered one."""
        least = np.where(found.labels >= 0, self.settings.class_score, self.settings.unknown_score)
        found = found[found.scores >= least]
        discovered = np.isin(found.labels, [info.id for info in self.classes if info.origin == "discovered"])
        claims = found.scores * np.where(discovered, _DISCOVERED_CLAIM, 1)
        kept = nms(torch.tensor(found.xyxy), torch.tensor(claims, dtype=torch.float32), _SAME_OBJECT_IOU)
        return found[np.sort(kept.numpy())]

    def embed_two_ways(self, bgr: np.ndarray, maps: Maps, xyxy: np.ndarray) -> np.ndarray:
        """`embed`, averaged with that of the turned picture, so that animals sort by kind and not by pose."""
        width = bgr.shape[1]
        turned = np.column_stack([xyxy[:, 1], width - xyxy[:, 2], xyxy[:, 3], width - xyxy[:, 0]])
        return (embed(maps, xyxy) + embed(self.maps(np.rot90(bgr).copy()), turned)) / 2
