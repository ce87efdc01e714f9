"""Discovery with a second look, which keeps the background out and finds known animals that were missed."""

from collections.abc import Sequence

import numpy as np

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.discovery.kinds import clusters, kinship, track_features
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.samples import Samples

_PER_STONINESS, _USUAL_STONINESS = -3.0, 0.85
_PER_SCORE, _USUAL_SCORE = 5.0, 0.65
# The more tracks there are, the further some group of stones will lead the median track by chance.
_LEAD_PER_LOG, _FEW_TRACKS = 0.29, 15
_NEEDED_MERIT = (0.7, 2.0)
_NEIGHBOURS, _SLACK = 4, 0.3
DOUBT = 0.1  # how far short of kinship a cluster must fall to be another kind
_WEAKEST = 0.3  # of the merit of a kind's best cluster
_JUNK_MARGIN = 0.7
_BASE_KIND, _BASE_TRACK = 0.3, 0.6  # least probabilities of a base class
_MIN_BASE_TRACKS = 3


def merits(samples: Samples, stoniness: np.ndarray, opinions: Opinions) -> np.ndarray:
    """The second look's log-odds (N,) that each sample is an object, with the detector's two cues added."""
    return (
        opinions.object_log_odds()
        + _PER_STONINESS * (stoniness - _USUAL_STONINESS)
        + _PER_SCORE * (samples.scores - _USUAL_SCORE)
    )


def _needed_merit(samples: Samples, merit: np.ndarray, rows: np.ndarray) -> float:
    """It follows the dive, because turbid water lowers the odds of everything."""
    track_of = np.unique(samples.tracks[rows], return_inverse=True)[1]
    by_track = np.bincount(track_of, merit[rows]) / np.bincount(track_of)
    lead = _LEAD_PER_LOG * np.log(len(by_track) / _FEW_TRACKS)
    return float(np.clip(np.median(by_track) + lead, *_NEEDED_MERIT))


def is_junk(samples: Samples, stoniness: np.ndarray, opinions: Opinions) -> np.ndarray:
    """Whether each sample waits, and falls so far short of a class that it can serve as a negative."""
    if not (judged := samples.is_waiting & opinions.given).any():
        return judged
    merit = merits(samples, stoniness, opinions)
    return judged & (merit < _needed_merit(samples, merit, np.flatnonzero(judged)) - _JUNK_MARGIN)


def _real_clusters(
    samples: Samples, stoniness: np.ndarray, opinions: Opinions, settings: ClusterSettings
) -> list[tuple[float, np.ndarray]]:
    """Each one's merit and rows, best first. A track's merit is first averaged with its neighbours'."""
    rows = np.flatnonzero(samples.is_waiting & opinions.given)
    features, track_of = track_features(samples, rows, opinions)
    merit, views = merits(samples, stoniness, opinions), np.bincount(track_of)
    totals = np.bincount(track_of, merit[rows])
    needed = _needed_merit(samples, merit, rows)
    nearest = np.argsort(-features @ features.T, axis=1)[:, :_NEIGHBOURS]
    nearby = totals[nearest].sum(1) / views[nearest].sum(1)
    kept = rows[nearby[track_of] >= needed - _SLACK]
    rated = [(float(merit[group].mean()), group) for group in clusters(samples, kept, settings, opinions)]
    return sorted((pair for pair in rated if pair[0] >= needed), key=lambda pair: -pair[0])


def gathered(akin: np.ndarray, merits: Sequence[float], sizes: Sequence[int]) -> list[list[int]]:
    """The clusters of each kind, from their kinship (K, K). They come best first.

    One that is only nearly akin to a kind, or far weaker than its best, is left out. Joined, it might bring
    stones into the class, and alone it might part a species in two.
    """
    kinds: list[list[int]] = []
    for n, merit in enumerate(merits):
        likeness = [np.average(akin[n, kind], weights=np.take(sizes, kind)) for kind in kinds]
        if max(likeness, default=-np.inf) < -DOUBT:
            kinds.append([n])
        elif max(likeness) >= 0 and merit >= _WEAKEST * merits[(kind := kinds[np.argmax(likeness)])[0]]:
            kind.append(n)
    return kinds


def _missed_animals(samples: Samples, groups: Sequence[np.ndarray], opinions: Opinions) -> np.ndarray:
    """The base class (N,) of each waiting sample that the second look knows, alone or with its kind."""
    labels, rows = np.full(len(samples), UNKNOWN), np.flatnonzero(samples.is_waiting & opinions.given)
    alone = np.setdiff1d(rows, np.concatenate([rows[:0], *groups]))[:, None]
    for parts, least in ((alone, _BASE_TRACK), (groups, _BASE_KIND)):
        for part in parts:
            label, probability = opinions.base_class(part)
            if probability >= least:
                labels[part] = label
    few = [n for n in np.unique(labels) if len(set(samples.tracks[labels == n])) < _MIN_BASE_TRACKS]
    return np.where(np.isin(labels, few), UNKNOWN, labels)


def screened(
    samples: Samples, stoniness: np.ndarray, opinions: Opinions, settings: ClusterSettings
) -> tuple[list[np.ndarray], np.ndarray]:
    """The rows of each new kind of waiting sample, and the base class (N,), if any, of the other ones."""
    kinds: list[np.ndarray] = []
    if rated := _real_clusters(samples, stoniness, opinions, settings):
        ratings, groups = zip(*rated, strict=True)
        akin = kinship(groups, dive_space(samples)(samples.embeddings), settings.same_class, opinions)
        sizes = [len(rows) for rows in groups]
        kinds = [np.concatenate([groups[n] for n in kind]) for kind in gathered(akin, ratings, sizes)]
    missed = _missed_animals(samples, kinds, opinions)
    return [rows for rows in kinds if missed[rows[0]] == UNKNOWN], missed
