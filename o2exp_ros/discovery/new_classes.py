"""From DetClust's clusters to classes: which are real, and which have been learned already."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.discovery.detclust import cosine_density, detclust
from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.samples import Role, Samples

_MIN_KEYFRAMES = 3
_OF_TIGHTNESS = 0.9
_VERY_ALIKE = 0.7
_CLEAR_LEAD, _FRINGE = 0.25, 0.2  # of a cluster, at most this share is left out
_EVEN_ODDS = 0.5  # a score above this counts as evidence of an animal


def _kinship(means: np.ndarray, same_class: float) -> np.ndarray:
    """By how much (K, K) each two groups are alike enough to be one kind, from their mean unit features.

    A mean is the longer the tighter its group is, and tight groups must be more alike than loose ones.
    """
    tightness = np.linalg.norm(means, axis=1)
    needed = np.maximum(same_class, _OF_TIGHTNESS * np.minimum(tightness[:, None], tightness))
    return np.where(np.eye(len(means)), -np.inf, unit(means) @ unit(means).T - needed)


def _merged(groups: list[np.ndarray], features: np.ndarray, same_class: float) -> list[np.ndarray]:
    """Join the groups of rows that are of one kind.

    Kinship is averaged over pairs of groups: the centre of a growing group would come to resemble everything.
    """
    if len(groups) < 2:
        return groups
    kinship = _kinship(np.array([features[rows].mean(0) for rows in groups]), same_class)
    distances = 1 - kinship[np.triu_indices(len(groups), 1)]
    joined = fcluster(linkage(distances, "average"), 1, "distance")
    return [np.concatenate([groups[n] for n in np.flatnonzero(joined == kind)]) for kind in np.unique(joined)]


def kinds(
    samples: Samples, settings: ClusterSettings, is_real: Callable[[np.ndarray], bool] = lambda _: True
) -> list[np.ndarray]:
    """The rows of each kind of waiting sample.

    DetClust parts a species by pose and distance too, so its clusters are joined again: first the very alike,
    then, once the junk is out and cannot bridge two species, the fairly alike.
    """
    waiting = np.flatnonzero(samples.is_waiting)
    if not len(waiting):
        return []
    # Each track counts once, or a single stone seen three times would be a dense cluster.
    tracks, track_of = np.unique(samples.tracks[waiting], return_inverse=True)
    per_track = np.zeros((len(tracks), samples.embeddings.shape[1]), np.float32)
    np.add.at(per_track, track_of, dive_space(samples, 0.5)(samples.embeddings[waiting]))
    assigned = detclust(unit(per_track), settings)[track_of]
    groups = [waiting[assigned == n] for n in np.unique(assigned[assigned >= 0])]
    features = dive_space(samples)(samples.embeddings)
    groups = _merged(groups, features, max(_VERY_ALIKE, settings.same_class))
    return list(filter(is_real, _merged(list(filter(is_real, groups)), features, settings.same_class)))


def _share(members: np.ndarray, others: np.ndarray) -> float:
    """The others' share of all that lies as near the centre as most members do."""
    centre = unit(members.mean(0))
    intruders = (others @ centre >= np.quantile(members @ centre, 0.25)).sum()
    return float(intruders / (intruders + 0.75 * len(members)))


def _core(members: np.ndarray, outsiders: np.ndarray, neighbours: int) -> np.ndarray:
    """Which members (N,) to learn from. Those nearly as close to outsiders are often stones."""
    if not len(outsiders):
        return np.ones(len(members), bool)
    outside = np.sort(members @ outsiders.T, axis=1)[:, -neighbours:].mean(1)
    lead = cosine_density(members @ members.T, neighbours) - outside
    return lead >= min(_CLEAR_LEAD, np.quantile(lead, _FRINGE))


def label_samples(
    samples: Samples, stoniness: np.ndarray, first_new_label: int, settings: ClusterSettings
) -> np.ndarray:
    """The samples' labels, with a class for those waiting ones that belong to a real cluster.

    New classes are numbered from `first_new_label`, without gaps.
    """
    is_object, next_label = samples.roles == Role.OBJECT, first_new_label
    labels = np.where(is_object, samples.labels, UNKNOWN)
    if not samples.is_waiting.any():
        return samples.labels
    features = dive_space(samples)(samples.embeddings)
    seabed, familiar = (features[samples.roles == role] for role in (Role.SEABED, Role.REFERENCE))

    def is_real(rows: np.ndarray) -> bool:
        return bool(
            samples.scores[rows].mean() >= settings.least_score
            and stoniness[rows].mean() <= settings.most_stoniness
            and _share(features[rows], seabed) <= settings.most_seabed
            and _share(features[rows], familiar) <= settings.most_familiar
        )

    def evidence(rows: np.ndarray) -> float:
        return float((samples.scores[rows] - _EVEN_ODDS).sum())

    groups = sorted(kinds(samples, settings, is_real), key=evidence, reverse=True)
    for rows in groups:
        if (
            len(set(samples.tracks[rows])) < settings.least_tracks
            or len(set(samples.keyframes[rows])) < _MIN_KEYFRAMES
        ):
            continue
        learned = np.unique(labels[labels >= 0])
        means = [*(features[labels == n].mean(0) for n in learned), features[rows].mean(0)]
        kinship = _kinship(np.array(means), settings.same_class)[-1]
        if kinship.max() >= 0:
            labels[rows] = learned[kinship.argmax()]
        elif next_label < first_new_label + settings.most_new_classes and evidence(
            rows
        ) >= settings.least_evidence * evidence(groups[0]):
            labels[rows], next_label = next_label, next_label + 1
    outsiders = features[(labels == UNKNOWN) & (samples.roles != Role.REFERENCE)]
    for label in np.unique(labels[is_object & (labels != samples.labels)]):
        rows = np.flatnonzero(labels == label)
        fringe = rows[~_core(features[rows], outsiders, settings.neighbours)]
        labels[fringe] = samples.labels[fringe]
    return np.where(is_object, labels, samples.labels)
