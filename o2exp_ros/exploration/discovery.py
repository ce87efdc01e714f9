"""From DetClust's clusters to classes: which are real, and which have been learned already."""

import numpy as np

from o2exp_ros.classes import BACKGROUND, FAMILIAR, UNKNOWN
from o2exp_ros.exploration.appearance import dive_space
from o2exp_ros.exploration.detclust import detclust
from o2exp_ros.samples import Samples
from o2exp_ros.settings import ClusterSettings
from o2exp_ros.space import unit

_LEAST_KEYFRAMES = 3
_OF_TIGHTNESS = 0.9


def _kinship(means: np.ndarray, same_class: float) -> np.ndarray:
    """By how much (K, K) each two groups are alike enough to be one kind, from their mean unit features.

    A mean is the longer the tighter its group is, and two tight groups must be more alike than two loose ones.
    """
    tightness = np.linalg.norm(means, axis=1)
    needed = np.maximum(same_class, _OF_TIGHTNESS * np.minimum(tightness[:, None], tightness))
    return np.where(np.eye(len(means)), -np.inf, unit(means) @ unit(means).T - needed)


def _merged(groups: list[np.ndarray], features: np.ndarray, same_class: float) -> list[np.ndarray]:
    """Join the two most alike groups of rows, for as long as two are of one kind."""
    while len(groups) > 1:
        kinship = _kinship(np.array([features[rows].mean(0) for rows in groups]), same_class)
        if kinship.max() < 0:
            break
        kept, absorbed = sorted(np.unravel_index(kinship.argmax(), kinship.shape))
        groups[kept] = np.append(groups[kept], groups.pop(absorbed))
    return groups


def kinds(samples: Samples, settings: ClusterSettings) -> list[np.ndarray]:
    """The rows of each cluster of waiting samples."""
    waiting = np.flatnonzero(samples.labels == UNKNOWN)
    if not len(waiting):
        return []
    # Each track counts once, or a single stone seen three times would be a dense cluster.
    tracks, track_of = np.unique(samples.tracks[waiting], return_inverse=True)
    per_track = np.zeros((len(tracks), samples.embeddings.shape[1]), np.float32)
    np.add.at(per_track, track_of, dive_space(samples, 0.5)(samples.embeddings[waiting]))
    assigned = detclust(unit(per_track), settings)[track_of]
    groups = [waiting[assigned == n] for n in np.unique(assigned[assigned >= 0])]
    return _merged(groups, dive_space(samples)(samples.embeddings), settings.same_class)


def _share(members: np.ndarray, others: np.ndarray) -> float:
    """The others' share of all that lies as near the centre as most members do."""
    centre = unit(members.mean(0))
    intruders = (others @ centre >= np.quantile(members @ centre, 0.25)).sum()
    return float(intruders / (intruders + 0.75 * len(members)))


def _is_real(samples: Samples, features: np.ndarray, rows: np.ndarray, settings: ClusterSettings) -> bool:
    members = features[rows]
    return (
        len(set(samples.tracks[rows])) >= settings.least_tracks
        and len(set(samples.keyframes[rows])) >= _LEAST_KEYFRAMES
        and _share(members, features[samples.labels == BACKGROUND]) <= settings.most_seabed
        and _share(members, features[samples.labels == FAMILIAR]) <= settings.most_familiar
    )


def label_samples(samples: Samples, first_new_label: int, settings: ClusterSettings) -> np.ndarray:
    """The samples' labels, with a class for those waiting ones that belong to a real cluster.

    New classes are numbered from `first_new_label`, without gaps.
    """
    labels, next_label = samples.labels.copy(), first_new_label
    if not (groups := kinds(samples, settings)):
        return labels
    features = dive_space(samples)(samples.embeddings)
    for rows in sorted(groups, key=lambda rows: -samples.scores[rows].sum()):
        if not _is_real(samples, features, rows, settings):
            continue
        learned = np.unique(labels[labels >= 0])
        means = [*(features[labels == n].mean(0) for n in learned), features[rows].mean(0)]
        kinship = _kinship(np.array(means), settings.same_class)[-1]
        if kinship.max() >= 0:
            labels[rows] = learned[kinship.argmax()]
        elif next_label < first_new_label + settings.most_new_classes:
            labels[rows], next_label = next_label, next_label + 1
    return labels
