"""The network in plain PyTorch. Every other backend must give what this gives."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from o2exp_ros.config.settings import DetectSettings
from o2exp_ros.inference.backend import ClassCandidates, ClassFinder, Features, UnknownCandidates
from o2exp_ros.inference.decoding import class_boxes
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.frpn import propose
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.model.opensld import OpenSLD
from o2exp_ros.model.pls import fused_confidence
from o2exp_ros.model.regions import appearance, refine
from o2exp_ros.model.similarity import similarity
from o2exp_ros.model.trunk import Maps, to_input
from o2exp_ros.model.weights import load_bsdet, load_network
from o2exp_ros.structures.detections import Detections


def as_maps(features: Features) -> Maps:
    return [torch.as_tensor(level) for level in features]


def embed(maps: Maps, xyxy: np.ndarray) -> np.ndarray:
    """The (N, D) features on which boxes are compared."""
    boxes = torch.tensor(xyxy, dtype=torch.float32, device=maps[0].device)
    return appearance([level.float() for level in maps], boxes[None])[0].cpu().numpy()


def _arrays(*batches: torch.Tensor) -> list[np.ndarray]:
    return [batch[0].cpu().numpy() for batch in batches]


@torch.no_grad()
def class_candidates(bsdet: BSDet, maps: Maps, proposals: int, *, half: bool = False) -> ClassCandidates:
    """With `half`, the convolutions run in half precision. Boxes never do: it steps by half a pixel."""
    with torch.autocast(maps[0].device.type, torch.float16, enabled=half):
        own, fused = bsdet.body(maps)
        anchors = bsdet.rpn(fused)
    regions, objectness = propose(anchors, proposals)
    output = bsdet.describe([level.float() for level in own], [fused[0].float()], regions)
    scores = similarity(output.cosine) * objectness[..., None]
    return ClassCandidates(*_arrays(refine(regions, output.deltas), scores, appearance(maps, regions)))


@torch.no_grad()
def unknown_candidates(
    opensld: OpenSLD, maps: Maps, settings: DetectSettings, *, half: bool = False
) -> UnknownCandidates:
    with torch.autocast(maps[0].device.type, torch.float16, enabled=half):
        fused = opensld.neck(maps)
        anchors = opensld.frpn(fused)
    regions, objectness = propose(anchors, settings.proposals, settings.centerness)
    output = opensld.describe(maps, [fused[0].float()], regions)
    xyxy, confidence = refine(regions, output.deltas), fused_confidence(objectness, output.iou)
    return UnknownCandidates(*_arrays(xyxy, confidence, output.probabilities(), appearance(maps, regions)))


def detect_classes(bsdet: BSDet, maps: Maps, size_hw: tuple[int, ...], proposals: int) -> Detections:
    """What a BSDet finds with no engine and no prototypes, as while it learns."""
    return class_boxes(class_candidates(bsdet, maps, proposals), size_hw, {}, {})


class PlainBackend:
    description, device, half = "the CPU, in plain PyTorch", "cpu", False

    def __init__(self, model: ModelFile, settings: DetectSettings) -> None:
        self.network, self._settings = load_network(model, self.device), settings

    @torch.no_grad()
    def maps(self, bgr: np.ndarray) -> Maps:
        return self.network.trunk(to_input(bgr, self.network.device))

    def one_off_maps(self, bgr: np.ndarray) -> Maps:
        return self.maps(bgr)

    def class_finder(self, model: ModelFile) -> ClassFinder:
        bsdet = load_bsdet(model, self.device)
        return partial(class_candidates, bsdet, half=self.half)

    def find_unknown(self, maps: Maps, proposals: int) -> UnknownCandidates:
        settings = replace(self._settings, proposals=proposals)
        return unknown_candidates(self.network.opensld, maps, settings, half=self.half)

    def embed(self, maps: Maps, xyxy: np.ndarray) -> np.ndarray:
        return embed(maps, xyxy)
