"""Turning a trained network into a base model: its weights and each class's exemplars and prototype."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from o2exp_ros.geometry.feature_space import Space
from o2exp_ros.inference.plain import embed
from o2exp_ros.inference.prototype import Prototype
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.model.network import Network
from o2exp_ros.model.regions import appearance
from o2exp_ros.model.trunk import to_input
from o2exp_ros.model.weights import weight_arrays
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN, UNKNOWN_NAME, ClassInfo, Origin
from o2exp_ros.structures.frame import fit
from o2exp_ros.training.calibration import platt_arrays
from o2exp_ros.training.crops import Crops
from o2exp_ros.training.exemplars import box_features, exemplar_arrays, herd
from o2exp_ros.training.organisms import organism_arrays
from o2exp_ros.training.patches import PATCH_SIZE, LabelledMaps

_CANDIDATES_PER_EXEMPLAR = 4
_PROTOTYPE_BATCHES = 150
_PROTOTYPE_SLACK = 1.25  # on the typical distance: an animal in other water lies farther from its class
_STONE_IMAGES = 1000


@torch.no_grad()
def _base_exemplars(network: Network, crops: Crops, label: int, count: int) -> list[LabelledMaps]:
    """Herd over one object from each of a sample of the images that show the class."""
    rng = np.random.default_rng(crops.settings.train.seed)
    showing = [index for index, labels in enumerate(crops.labels) if label in labels]
    patches, features = [], []
    for index in rng.permutation(showing)[: count * _CANDIDATES_PER_EXEMPLAR].tolist():
        picture = crops.picture(index)
        box = rng.choice(np.flatnonzero(picture.labels == label))
        zoom = np.clip(
            0.8 * PATCH_SIZE / max(np.ptp(picture.xyxy[box].reshape(2, 2), axis=0).max(), 1), 0.25, 1
        )
        bgr = fit(picture.bgr, round(max(picture.bgr.shape[:2]) * float(zoom)))
        frame = LabelledMaps(
            network.trunk(to_input(bgr, network.device)), picture.xyxy * zoom, picture.labels
        )
        patches.append(frame.patch_on(box))
        features.append(box_features(network.bsdet, frame)[box])
    return [patches[n] for n in herd(np.array(features), count)] if patches else []


@torch.no_grad()
def _prototype_arrays(network: Network, crops: Crops) -> dict[str, np.ndarray]:
    """From training crops, so that a class's prototype covers its close-ups and its hazy views too."""
    parts, steps = [], range(min(_PROTOTYPE_BATCHES, crops.settings.train.steps))
    for pixels, targets in tqdm(crops.batches(steps), "Making prototypes", len(steps)):
        features = appearance(network.trunk(pixels.to(network.device)), targets.xyxy.to(network.device))
        parts.append((features.cpu()[targets.is_object].numpy(), targets.labels[targets.is_object].numpy()))
    embeddings, labels = map(np.concatenate, zip(*parts, strict=True))
    space, arrays = Space.around(embeddings.mean(0), embeddings), dict[str, np.ndarray]()
    for label in np.unique(labels[labels >= 0]).tolist():
        prototype = Prototype.of(embeddings[labels == label], space)
        typical = np.array(1 - (1 - prototype.typical) * _PROTOTYPE_SLACK)
        arrays |= replace(prototype, typical=typical).arrays(label)
    return arrays


@torch.no_grad()
def _stone_arrays(network: Network, crops: Crops) -> dict[str, np.ndarray]:
    """A prototype of the things that `outline` added, which are mostly stones."""
    showing = [n for n, image in enumerate(crops.images) if UNKNOWN_NAME in image.names]
    if not showing:
        return {}
    parts = []
    for index in tqdm(showing[:: -(-len(showing) // _STONE_IMAGES)], "Looking at stones"):
        picture = crops.picture(index)
        embeddings = embed(network.trunk(to_input(picture.bgr, network.device)), picture.xyxy)
        parts.append((embeddings, np.array(crops.images[index].names) == UNKNOWN_NAME))
    embeddings, is_stone = map(np.concatenate, zip(*parts, strict=True))
    return Prototype.of(embeddings[is_stone], Space.around(embeddings.mean(0), embeddings)).arrays(BACKGROUND)


def base_model(network: Network, crops: Crops, known: Sequence[str]) -> ModelFile:
    classes = tuple(ClassInfo(n, name, Origin.BASE) for n, name in enumerate(known))
    arrays = weight_arrays(network) | _prototype_arrays(network, crops) | _stone_arrays(network, crops)
    arrays |= organism_arrays(network, crops)
    arrays |= platt_arrays(network, crops, ModelFile(arrays, network.settings, classes))
    for label in tqdm([*range(len(known)), UNKNOWN], "Herding exemplars"):
        if patches := _base_exemplars(network, crops, label, crops.settings.train.exemplars_per_class):
            arrays |= exemplar_arrays(label, patches)
    return ModelFile(arrays, network.settings, classes)
