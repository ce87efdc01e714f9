"""Both detectors over one pass of the trunk."""

import numpy as np
import torch

from o2exp_ros.detections import Detections
from o2exp_ros.frame import fit
from o2exp_ros.model.network import best_device
from o2exp_ros.model.trunk import Maps, to_input
from o2exp_ros.model.weights import load_bsdet, load_network
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.runtime.decoding import detect_classes, detect_unknown, unexplained
from o2exp_ros.runtime.prototype import embed, read_prototypes
from o2exp_ros.settings import DetectSettings

_PLAUSIBLE = 0.7  # of the score at which a class is recognised


class Engine:
    def __init__(self, model: ModelFile, settings: DetectSettings) -> None:
        self.settings = settings
        self.network = load_network(model, best_device())
        self.classes, self._prototypes = model.classes, read_prototypes(model)

    def swap(self, update: ModelFile) -> None:
        """Take the update's BSDet. Call it between two frames."""
        self.network.bsdet = load_bsdet(update, self.network)
        self.classes, self._prototypes = update.classes, read_prototypes(update)

    def fitted(self, bgr: np.ndarray) -> np.ndarray:
        return fit(bgr, self.network.settings.input_size)

    @torch.no_grad()
    def maps(self, bgr: np.ndarray) -> Maps:
        return self.network.trunk(to_input(bgr, self.network.device))

    def detect(self, maps: Maps, size_hw: tuple[int, ...]) -> Detections:
        """Every candidate, however weak. What BSDet recognises is not also unknown."""
        named = detect_classes(self.network.bsdet, maps, size_hw, self.settings.proposals, self._prototypes)
        unknown = detect_unknown(self.network.opensld, maps, size_hw, self.settings.proposals)
        return Detections.joined([named, unexplained(unknown, self.confident(named))])

    def plausible(self, found: Detections) -> Detections:
        """What may well be of a class, though the score is too low to say so."""
        return found[(found.labels >= 0) & (found.scores >= _PLAUSIBLE * self.settings.class_score)]

    def confident(self, found: Detections) -> Detections:
        least = np.where(found.labels >= 0, self.settings.class_score, self.settings.unknown_score)
        return found[found.scores >= least]

    def embed_two_ways(self, bgr: np.ndarray, maps: Maps, xyxy: np.ndarray) -> np.ndarray:
        """`embed`, averaged with that of the turned picture, so that animals sort by kind and not by pose."""
        width = bgr.shape[1]
        turned = np.column_stack([xyxy[:, 1], width - xyxy[:, 2], xyxy[:, 3], width - xyxy[:, 0]])
        return (embed(maps, xyxy) + embed(self.maps(np.rot90(bgr).copy()), turned)) / 2
