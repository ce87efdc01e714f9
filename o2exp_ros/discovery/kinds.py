"""Joining DetClust's clusters into kinds."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.discovery.detclust import detclust
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.structures.samples import Samples

_VERY_ALIKE = 0.7
_PER_TIGHTNESS, _LOOSE = 1.5, 0.42
_PROFILE_WEIGHT = 0.45  # beside the trunk's features
_USUAL_SHARE = 0.5
_NAMES_SHARE = 1 / 3  # of two groups' likeness


def kinship(
    groups: Sequence[np.ndarray], features: np.ndarray, same_class: float, opinions: Opinions | None
) -> np.ndarray:
    """By how much (K, K) each two groups of rows are alike enough to be one kind.

    A mean of unit features is the longer the tighter its group is, and tight groups must be more alike.
    """
    means = np.array([features[rows].mean(0) for rows in groups])
    tightness, alike = np.linalg.norm(means, axis=1), unit(means) @ unit(means).T
    needed = np.maximum(same_class, _PER_TIGHTNESS * (np.minimum(tightness[:, None], tightness) - _LOOSE))
    if opinions:
        # Some names fit everything in this water, so only what a group has beyond them counts.
        own = np.array([opinions.names[rows].sum(0) / max(opinions.given[rows].sum(), 1) for rows in groups])
        names = unit((own - _USUAL_SHARE * opinions.names[opinions.given].mean(0)).clip(0))
        alike += _NAMES_SHARE * (names @ names.T - alike) * np.outer(names.any(1), names.any(1))
    return np.where(np.eye(len(means)), -np.inf, alike - needed)


def _merged(groups: list[np.ndarray], features: np.ndarray, same_class: float) -> list[np.ndarray]:
    """Kinship is averaged over pairs of groups: the centre of a growing group would resemble everything."""
    if len(groups) < 2:
        return groups
    distances = 1 - kinship(groups, features, same_class, None)[np.triu_indices(len(groups), 1)]
    joined = fcluster(linkage(distances, "average"), 1, "distance")
    return [np.concatenate([groups[n] for n in np.flatnonzero(joined == kind)]) for kind in np.unique(joined)]


def track_features(
    samples: Samples, rows: np.ndarray, opinions: Opinions | None
) -> tuple[np.ndarray, np.ndarray]:
    """A unit feature (T, D) for each track among these rows, and each row's place among the tracks."""
    _, first, track_of = np.unique(samples.tracks[rows], return_index=True, return_inverse=True)
    features = np.zeros((len(first), samples.embeddings.shape[1]), np.float32)
    np.add.at(features, track_of, dive_space(samples, 0.5)(samples.embeddings[rows]))
    if opinions:
        features = np.hstack([unit(features), _PROFILE_WEIGHT * opinions.profiles()[rows[first]]])
    return unit(features), track_of


def clusters(
    samples: Samples, rows: np.ndarray, settings: ClusterSettings, opinions: Opinions | None
) -> list[np.ndarray]:
    """Each track counts once, or a single stone seen three times would be a dense cluster."""
    if not len(rows):
        return []
    per_track, track_of = track_features(samples, rows, opinions)
    assigned = detclust(per_track, settings)[track_of]
    return [rows[assigned == n] for n in np.unique(assigned[assigned >= 0])]


def kinds(
    samples: Samples, settings: ClusterSettings, is_real: Callable[[np.ndarray], bool] = lambda _: True
) -> list[np.ndarray]:
    """The rows of each kind of waiting sample.

    DetClust parts a species by pose and distance too, so its clusters are joined again: first the very alike,
    then, once the junk is out and cannot bridge two species, the fairly alike.
    """
    if not (groups := clusters(samples, np.flatnonzero(samples.is_waiting), settings, None)):
        return []
    features = dive_space(samples)(samples.embeddings)
    groups = _merged(groups, features, max(_VERY_ALIKE, settings.same_class))
    return _merged(list(filter(is_real, groups)), features, settings.same_class)
