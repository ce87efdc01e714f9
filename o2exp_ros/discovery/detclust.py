"""DetClust (eqs. 15-18): clustering that finds the number of clusters, which may be none."""

import numpy as np

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.geometry.feature_space import cosine_kmeans

NO_CLUSTER = -1


def cosine_density(similarity: np.ndarray, neighbours: int) -> np.ndarray:
    """Eq. 15: each sample's mean cosine to its nearest others, from the matrix (N, N) of cosines."""
    return np.sort(similarity, axis=1)[:, :-1][:, -neighbours:].mean(1)


def suppressed(scores: np.ndarray, similarity_to_centre: np.ndarray) -> np.ndarray:
    """Eq. 17."""
    return scores * (1 - similarity_to_centre.clip(0, 1) ** 2)


def initial_centres(
    similarity: np.ndarray, *, neighbours: int, least_density: float, stop_ratio: float
) -> list[int]:
    """Eqs. 16 and 18. The paper's stop rule is `least_density` with a `stop_ratio` of 0.

    One fixed threshold cannot suit a tight cluster and a loose one. So a sample also drops out once
    the centres so far have taken its score below `stop_ratio` of its own density.
    """
    if len(similarity) < 2:
        return []
    density = cosine_density(similarity, neighbours)
    scores, centres = density, []
    while scores.max() >= max(least_density, 1e-3):
        centres.append(int(scores.argmax()))
        scores = suppressed(scores, similarity[centres[-1]])
        scores[scores < stop_ratio * density] = 0
    return centres


def detclust(features: np.ndarray, settings: ClusterSettings) -> np.ndarray:
    """Each unit feature's cluster, or NO_CLUSTER for one that lies far from every centre."""
    seeds = initial_centres(
        features @ features.T,
        neighbours=settings.neighbours,
        least_density=settings.least_density,
        stop_ratio=settings.stop_ratio,
    )
    if not seeds:
        return np.full(len(features), NO_CLUSTER)
    assigned, centres = cosine_kmeans(features, features[seeds])
    return np.where((features * centres[assigned]).sum(1) >= settings.least_density, assigned, NO_CLUSTER)
