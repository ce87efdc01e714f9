"""Fitting each class's Platt scaling to the hits and misses among its boxes."""

import numpy as np
import torch
from scipy.optimize import minimize
from tqdm import tqdm

from o2exp_ros.inference.decoding import class_boxes
from o2exp_ros.inference.plain import class_candidates
from o2exp_ros.inference.platt import Platt, log_odds
from o2exp_ros.inference.prototype import read_prototypes
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.model.network import Network
from o2exp_ros.training.crops import Crops
from o2exp_ros.training.scoring import Ranking, Truth, rank

_BATCHES, _PROPOSALS = 100, 40
MIN_RAW = 0.02
_PRIOR_WEIGHT = 2.0
_SLOPES = (0.5, 4.0)
_UNCHANGED = Platt()


def fit_platt(ranking: Ranking, prior: Platt = _UNCHANGED) -> Platt:
    """Logistic regression, which stays near the prior when the boxes are few."""
    odds, signs = log_odds(ranking.scores), np.where(ranking.hits, -1, 1)

    def loss(line: np.ndarray) -> float:
        error = np.logaddexp(0, signs * (line[0] * odds + line[1])).sum()
        return float(error + _PRIOR_WEIGHT * np.square(line - prior).sum() / 2)

    return Platt(*minimize(loss, np.array(prior), bounds=[_SLOPES, (None, None)]).x.tolist())


@torch.no_grad()
def platt_arrays(network: Network, crops: Crops, model: ModelFile) -> dict[str, np.ndarray]:
    """From crops that training did not draw. Their haze, blur and zoom stand in for other water."""
    found, truths, prototypes, first = [], [], read_prototypes(model), crops.settings.train.steps
    steps = range(first, first + min(_BATCHES, first))
    for pixels, targets in tqdm(crops.batches(steps), "Calibrating the scores", len(steps)):
        maps = network.trunk(pixels.to(network.device))
        for n, (xyxy, labels) in enumerate(zip(targets.xyxy, targets.labels, strict=True)):
            candidates = class_candidates(network.bsdet, [level[n : n + 1] for level in maps], _PROPOSALS)
            found.append(class_boxes(candidates, pixels.shape[2:], prototypes, {}, MIN_RAW))
            truths.append(Truth(xyxy.numpy(), labels.numpy()))
    arrays: dict[str, np.ndarray] = {}
    for info in model.classes:
        arrays |= fit_platt(rank(found, truths, info.id)).arrays(info.id)
    return arrays
