"""Platt scaling, which turns each class's raw score into the chance that the box is right."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from o2exp_ros.model.model_file import ModelFile

_PREFIX = "platt/"
_EDGE = 1e-6


def log_odds(scores: np.ndarray | float) -> np.ndarray:
    return logit(np.clip(scores, _EDGE, 1 - _EDGE))


class Platt(NamedTuple):
    """A line in log-odds. The default changes nothing."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        return expit(self.slope * log_odds(raw) + self.offset).astype(np.float32)

    def raw(self, probability: float) -> float:
        return float(expit((log_odds(probability) - self.offset) / self.slope))

    def arrays(self, label: int) -> dict[str, np.ndarray]:
        return {f"{_PREFIX}{label}": np.array(self, np.float32)}


Platts = Mapping[int, Platt]


def read_platts(model: ModelFile) -> dict[int, Platt]:
    stored = {info.id: model.arrays.get(f"{_PREFIX}{info.id}") for info in model.classes}
    return {label: Platt(*array.tolist()) for label, array in stored.items() if array is not None}
