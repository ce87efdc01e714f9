"""Both detectors over one pass of the trunk."""

import numpy as np
import torch

from o2exp_ros.detections import Detections
from o2exp_ros.frame import fit
from o2exp_ros.model.network import best_device
from o2exp_ros.model.regions import appearance
from o2exp_ros.model.trunk import Maps, to_input
from o2exp_ros.model.weights import load_bsdet, load_network
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.runtime.decoding import detect_classes, detect_unknown, unexplained
from o2exp_ros.settings import DetectSettings


class Engine:
    def __init__(self, model: ModelFile, settings: DetectSettings) -> None:
        self.settings = settings
        self.network = load_network(model, best_device())
        self.classes = model.classes

    def swap(self, update: ModelFile) -> None:
        """Take the update's BSDet. Call it between two frames."""
        self.network.bsdet, self.classes = load_bsdet(update, self.network), update.classes

    def fitted(self, bgr: np.ndarray) -> np.ndarray:
        return fit(bgr, self.network.settings.input_size)

    @torch.no_grad()
    def maps(self, bgr: np.ndarray) -> Maps:
        return self.network.trunk(to_input(bgr, self.network.device))

    def detect(self, maps: Maps, size_hw: tuple[int, ...]) -> Detections:
        """Every candidate, however weak. What BSDet recognises is not also unknown."""
        named = detect_classes(self.network.bsdet, maps, size_hw, self.settings.proposals)
        unknown = detect_unknown(self.network.opensld, maps, size_hw, self.settings.proposals)
        return Detections.joined([named, unexplained(unknown, self.confident(named))])

    def confident(self, found: Detections) -> Detections:
        least = np.where(found.labels >= 0, self.settings.class_score, self.settings.unknown_score)
        return found[found.scores >= least]

    def embed(self, maps: Maps, xyxy: np.ndarray) -> np.ndarray:
        """The (N, D) features on which boxes are clustered. The two finer maps part species best."""
        boxes = torch.tensor(xyxy, dtype=torch.float32, device=self.network.device)
        return appearance(maps[:2], boxes[None])[0].cpu().numpy()
