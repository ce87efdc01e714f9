"""From DetClust's clusters to classes: which are real, and which have been learned already."""

import numpy as np

from o2exp_ros.classes import BACKGROUND, FAMILIAR, UNKNOWN
from o2exp_ros.exploration.appearance import AppearanceSpace
from o2exp_ros.exploration.detclust import cosine_kmeans, initial_centres, unit
from o2exp_ros.samples import Samples
from o2exp_ros.settings import ClusterSettings

_LEAST_KEYFRAMES = 3


def _clusters(features: np.ndarray, settings: ClusterSettings) -> list[np.ndarray]:
    """The rows that lie close to each of DetClust's centres, largest cluster first."""
    seeds = initial_centres(
        features @ features.T,
        neighbours=settings.neighbours,
        least_density=settings.least_density,
        stop_ratio=settings.stop_ratio,
    )
    if not seeds:
        return []
    assigned, centres = cosine_kmeans(features, features[seeds])
    while len(centres) > 1:
        likeness = np.triu(centres @ centres.T, 1)
        if likeness.max() < settings.same_class:
            break
        kept, absorbed = np.unravel_index(likeness.argmax(), likeness.shape)
        centres[kept] = unit(features[(assigned == kept) | (assigned == absorbed)].sum(0))
        assigned, centres = cosine_kmeans(features, np.delete(centres, absorbed, 0))
    close = (features * centres[assigned]).sum(1) >= settings.least_density
    return sorted(
        (np.flatnonzero(close & (assigned == n)) for n in range(len(centres))), key=len, reverse=True
    )


def _share(members: np.ndarray, others: np.ndarray) -> float:
    """The others' share of all that lies as near the centre as most members do."""
    centre = unit(members.mean(0))
    intruders = (others @ centre >= np.quantile(members @ centre, 0.25)).sum()
    return float(intruders / (intruders + 0.75 * len(members)))


def label_samples(samples: Samples, first_new_label: int, settings: ClusterSettings) -> np.ndarray:
    """The samples' labels, with a class for those waiting ones that belong to a real cluster.

    New classes are numbered from `first_new_label`, without gaps.
    """
    labels = samples.labels.copy()
    waiting = np.flatnonzero(labels == UNKNOWN)
    if not len(waiting):
        return labels
    features = AppearanceSpace(samples)(samples.embeddings)
    seabed, familiar = features[labels == BACKGROUND], features[labels == FAMILIAR]
    # Each track counts once, or a single stone seen three times would be a dense cluster.
    tracks, track_of = np.unique(samples.tracks[waiting], return_inverse=True)
    per_track = np.zeros((len(tracks), features.shape[1]), np.float32)
    np.add.at(per_track, track_of, features[waiting])
    per_track = unit(per_track)

    next_label = first_new_label
    for members in _clusters(per_track, settings):
        rows = waiting[np.isin(track_of, members)]
        if len(members) < settings.least_tracks or len(set(samples.keyframes[rows])) < _LEAST_KEYFRAMES:
            continue
        if _share(features[rows], seabed) > settings.most_seabed:
            continue
        if _share(features[rows], familiar) > settings.most_familiar:
            continue
        centre = unit(per_track[members].mean(0))
        likeness = {n: centre @ unit(features[labels == n].mean(0)) for n in np.unique(labels[labels >= 0])}
        if likeness and max(likeness.values()) >= settings.same_class:
            labels[rows] = max(likeness, key=likeness.__getitem__)
        elif next_label < first_new_label + settings.most_new_classes:
            labels[rows], next_label = next_label, next_label + 1
    return labels
