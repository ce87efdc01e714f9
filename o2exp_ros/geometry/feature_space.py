"""Comparing the trunk's features by cosine."""

from dataclasses import dataclass

import numpy as np

_KMEANS_ROUNDS = 50


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


@dataclass(frozen=True)
class Space:
    """Raw features all point much the same way, so cosines are taken from another origin."""

    origin: np.ndarray  # (D,)
    scale: np.ndarray  # (D,)

    @staticmethod
    def around(origin: np.ndarray, embeddings: np.ndarray) -> "Space":
        """The space in which each feature of the embeddings (N, D) counts about the same."""
        spread = embeddings.std(0)
        return Space(origin, spread + 0.5 * np.median(spread) + 1e-6)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """Unit vectors (N, D)."""
        return unit((embeddings - self.origin) / self.scale)


def cosine_kmeans(features: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit feature's cluster, and the unit centres (K, D), from these starting centres."""
    assigned = (features @ centres.T).argmax(1)
    for _ in range(_KMEANS_ROUNDS):
        centres = unit((assigned == np.arange(len(centres))[:, None]) @ features)
        before, assigned = assigned, (features @ centres.T).argmax(1)
        if (before == assigned).all():
            break
    return assigned, centres
