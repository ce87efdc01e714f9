"""The space in which samples are compared: the trunk's features, seen against this dive's seabed."""

import numpy as np

from o2exp_ros.classes import BACKGROUND, FAMILIAR
from o2exp_ros.exploration.detclust import unit
from o2exp_ros.samples import Samples


class AppearanceSpace:
    """Raw features all point much the same way, so cosines are taken from another origin.

    From the seabed's mean, all animals would look alike; from their own mean, a single species would
    fall apart. The origin lies halfway.
    """

    def __init__(self, samples: Samples) -> None:
        samples = samples[samples.labels != FAMILIAR]
        is_seabed = samples.labels == BACKGROUND
        groups = [samples.embeddings[rows] for rows in (is_seabed, ~is_seabed) if rows.any()]
        self.origin = np.mean([group.mean(0) for group in groups], axis=0)
        spread = samples.embeddings.std(0)
        self.scale = spread + 0.5 * np.median(spread) + 1e-6

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """Unit vectors (N, D)."""
        return unit((embeddings - self.origin) / self.scale)
