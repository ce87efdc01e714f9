"""From DetClust's clusters to classes: which are real, and which have been learned already."""

import numpy as np

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.discovery.detclust import cosine_density
from o2exp_ros.discovery.kinds import kinds, kinship
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.discovery.screening import DOUBT, merits, screened
from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.samples import Role, Samples

_MIN_KEYFRAMES = 3
_CLEAR_LEAD, _FRINGE = 0.25, 0.15  # of a cluster, at most this share is left out
_EVEN_ODDS = 0.5  # a score above this counts as evidence of an animal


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
    samples: Samples,
    stoniness: np.ndarray,
    first_new_label: int,
    settings: ClusterSettings,
    opinions: Opinions | None = None,
) -> np.ndarray:
    """The samples' labels, with a class for those waiting ones that belong to a real cluster.

    New classes are numbered from `first_new_label`, without gaps. With `opinions`, only the samples that
    have had a second look are clustered, and some may be given a base class.
    """
    is_object, next_label = samples.roles == Role.OBJECT, first_new_label
    labels = np.where(is_object, samples.labels, UNKNOWN)
    if not samples.is_waiting.any():
        return samples.labels
    opinions = opinions if opinions and (opinions.given & samples.is_waiting).any() else None
    features = dive_space(samples)(samples.embeddings)
    seabed, familiar = (features[samples.roles == role] for role in (Role.SEABED, Role.REFERENCE))

    def is_real(rows: np.ndarray) -> bool:
        return bool(
            samples.scores[rows].mean() >= settings.least_score
            and stoniness[rows].mean() <= settings.most_stoniness
            and _share(features[rows], seabed) <= settings.most_seabed
            and _share(features[rows], familiar) <= settings.most_familiar
        )

    weights = merits(samples, stoniness, opinions) if opinions else samples.scores - _EVEN_ODDS

    def evidence(rows: np.ndarray) -> float:
        return float(weights[rows].sum())

    groups, missed = (
        screened(samples, stoniness, opinions, settings)
        if opinions
        else (kinds(samples, settings, is_real), np.full(len(samples), UNKNOWN))
    )
    groups, doubt = sorted(filter(is_real, groups), key=evidence, reverse=True), DOUBT if opinions else 0
    for rows in groups:
        if (
            len(set(samples.tracks[rows])) < settings.least_tracks
            or len(set(samples.keyframes[rows])) < _MIN_KEYFRAMES
        ):
            continue
        # Only the second look gives a base class: the few samples that one has here say little of it.
        learned = np.setdiff1d(labels[labels >= 0], opinions.meanings if opinions else [])
        members = [*(np.flatnonzero(labels == n) for n in learned), rows]
        akin = kinship(members, features, settings.same_class, opinions)[-1]
        if akin.max() >= 0:
            labels[rows] = learned[akin.argmax()]
        elif (
            akin[:-1][learned < first_new_label].max(initial=-np.inf) < -doubt
            and next_label < first_new_label + settings.most_new_classes
            and evidence(rows) >= settings.least_evidence * evidence(groups[0])
        ):
            labels[rows], next_label = next_label, next_label + 1
    outsiders = features[(labels == UNKNOWN) & (samples.roles != Role.REFERENCE)]
    for label in np.unique(labels[is_object & (labels != samples.labels)]):
        rows = np.flatnonzero(labels == label)
        fringe = rows[~_core(features[rows], outsiders, settings.neighbours)]
        labels[fringe] = samples.labels[fringe]
    return np.where(missed >= 0, missed, np.where(is_object, labels, samples.labels))
