"""What the second look makes of the samples: how well each name of the vocabulary fits each one's track."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN

_SUGGESTIONS = 3
_MIN_OTHERS = 20  # samples, to tell which names fit anything in this water


@dataclass(frozen=True)
class Opinions:
    logits: np.ndarray  # (N, V); NaN for a sample whose track has had no look
    meanings: np.ndarray  # (V,) of each name: a base class's id, UNKNOWN for another thing, or BACKGROUND

    @cached_property
    def given(self) -> np.ndarray:
        return np.isfinite(self.logits).all(1)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(N, V), and 0 without a look."""
        return softmax(np.nan_to_num(self.logits), axis=1) * self.given[:, None]

    @cached_property
    def names(self) -> np.ndarray:
        """The same, with 0 for the background's names."""
        return self.probabilities * (self.meanings != BACKGROUND)

    def object_log_odds(self) -> np.ndarray:
        """(N,) that it is an organism or a made object, and not the background."""
        logits, is_background = np.nan_to_num(self.logits), self.meanings == BACKGROUND
        return logsumexp(logits[:, ~is_background], axis=1) - logsumexp(logits[:, is_background], axis=1)

    def profiles(self) -> np.ndarray:
        """Unit features (N, V). They part kinds better than SigLIP's own, which also describe the scene."""
        centred = np.nan_to_num(self.logits - self.logits.mean(1, keepdims=True))
        return unit(centred - centred[self.given].mean(0)) * self.given[:, None]

    def base_class(self, rows: np.ndarray) -> tuple[int, float]:
        """The base class of the best name for these samples, or UNKNOWN, and that class's probability."""
        names = self.names[rows].mean(0)
        label = int(self.meanings[names.argmax()])
        return (label, float(names[self.meanings == label].sum())) if label >= 0 else (UNKNOWN, 0.0)

    def suggestions(self, members: np.ndarray, names: Sequence[str]) -> list[str]:
        """For the samples of this mask: the names that fit them, and fit them better than the others."""
        if not (members & self.given).any():
            return []
        own, others = (
            self.probabilities[members & self.given].mean(0),
            self.probabilities[~members & self.given],
        )
        usual = (others.sum(0) + _MIN_OTHERS / len(names)) / (len(others) + _MIN_OTHERS)
        merit = np.where(self.meanings == UNKNOWN, own * np.log(own / usual + 1e-9), 0)
        return [names[n] for n in np.argsort(-merit)[:_SUGGESTIONS] if merit[n] > 0]
