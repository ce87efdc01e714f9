"""Fitting the head that tells organisms from stones."""

from collections import Counter

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from o2exp_ros.geometry.feature_space import Space
from o2exp_ros.inference.decoding import distinct
from o2exp_ros.inference.organisms import OrganismHead
from o2exp_ros.inference.plain import unknown_candidates
from o2exp_ros.model.network import Network
from o2exp_ros.model.trunk import to_input
from o2exp_ros.structures.classes import IGNORED, UNKNOWN_NAME
from o2exp_ros.structures.detections import box_iou
from o2exp_ros.training.crops import Crops

_IMAGES = 1800
_MIN_CONFIDENCE = 0.4
_ON_IOU, _OFF_IOU = 0.5, 0.1
_MIN_BOXES = 200  # of each side
_ENOUGH_BOXES = 2000  # of one side from one folder; with fewer it counts less
_INVERSE_PENALTY = 2.5e-4


@torch.no_grad()
def _proposed(network: Network, crops: Crops, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The embeddings of an image's likely objects, and whether each is labelled as more than an outline."""
    picture = crops.picture(index)
    found = unknown_candidates(
        network.opensld, network.trunk(to_input(picture.bgr, network.device)), crops.settings.detect
    )
    rows = distinct(found.xyxy, found.confidence, _ON_IOU)
    rows = rows[found.confidence[rows] * (1 - found.probabilities[rows, -1]) ** 0.25 >= _MIN_CONFIDENCE]
    iou, labelled = (
        box_iou(found.xyxy[rows], picture.xyxy),
        np.array(crops.images[index].names, str) != UNKNOWN_NAME,
    )
    is_on = iou[:, labelled & (picture.labels != IGNORED)].max(1, initial=0) >= _ON_IOU
    is_clear = is_on | (iou[:, labelled].max(1, initial=0) < _OFF_IOU)
    return found.embeddings[rows][is_clear], is_on[is_clear]


def organism_arrays(network: Network, crops: Crops) -> dict[str, np.ndarray]:
    """Both sides weigh the same in each folder, so that the head cannot go by the water."""
    chosen = range(0, len(crops.images), -(-len(crops.images) // _IMAGES))
    parts = [_proposed(network, crops, index) for index in tqdm(chosen, "Telling organisms from stones")]
    embeddings, is_organism = map(np.concatenate, zip(*parts, strict=True))
    if min(is_organism.sum(), (~is_organism).sum()) < _MIN_BOXES:
        return {}
    groups = [
        (crops.images[index].path.parent, side)
        for index, (_, sides) in zip(chosen, parts, strict=True)
        for side in sides.tolist()
    ]
    counts = Counter(groups)
    weights = (
        np.array(
            [
                min(counts[folder, True], counts[folder, False], _ENOUGH_BOXES) / counts[folder, side]
                for folder, side in groups
            ]
        )
        + 1e-6
    )
    space = Space.around(embeddings.mean(0), embeddings)
    fitted = LogisticRegression(C=_INVERSE_PENALTY, max_iter=300).fit(
        (embeddings - space.origin) / space.scale, is_organism, weights / weights.mean()
    )
    head = fitted.coef_[0] / space.scale
    return OrganismHead(head, fitted.intercept_[0] - space.origin @ head).arrays()
