"""The open-world metrics, after the PROB evaluator. Shares are from 0 to 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import pair_confusion_matrix, rand_score
from sklearn.metrics.cluster import contingency_matrix

from o2exp_ros.structures.classes import BACKGROUND, IGNORED, UNKNOWN
from o2exp_ros.structures.detections import Detections
from o2exp_ros.training.scoring import Ranking, Truth, rank

BOXES_PER_FRAME = 100
UNKNOWNS_PER_FRAME = 10
_WILDERNESS_RECALL = 0.8


@dataclass(frozen=True)
class OpenSetScores:
    ap: dict[int, float]  # of each known class that has a true box
    unknown_recall: float | None  # None where there is no unknown object
    unknown_ap: float | None
    wilderness_impact: float
    open_set_errors: int


def mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def h_score(known_map: float | None, unknown_recall: float | None) -> float | None:
    if known_map is None or unknown_recall is None:
        return None
    return 2 * known_map * unknown_recall / max(known_map + unknown_recall, 1e-9)


def wilderness_impact(rankings: Sequence[Ranking]) -> float:
    """The share of unknown objects among each class's detections, down to the rank nearest recall 0.8."""
    heads = [
        r.covered[: np.abs(r.recalls - _WILDERNESS_RECALL).argmin() + 1] for r in rankings if len(r.hits)
    ]
    return float(np.concatenate(heads).mean()) if heads else 0.0


def open_set_scores(
    found: Sequence[Detections], truths: Sequence[Truth], known: Sequence[int]
) -> OpenSetScores:
    """Every label outside `known` is unknown. An ignored true box excuses a miss by `unknown` alone."""
    named = [f[np.isin(f.labels, known)].best_first()[:BOXES_PER_FRAME] for f in found]
    unnamed = [f[~np.isin(f.labels, known)].best_first()[:UNKNOWNS_PER_FRAME] for f in found]
    unnamed = [replace(f, labels=np.full(len(f), UNKNOWN)) for f in unnamed]
    truths = [
        replace(t, labels=np.where(np.isin(t.labels, [*known, IGNORED]), t.labels, UNKNOWN)) for t in truths
    ]
    strict = [t[t.labels != IGNORED] for t in truths]
    rankings = {label: rank(named, strict, label, watched=UNKNOWN) for label in known}
    present = {label: ranking for label, ranking in rankings.items() if ranking.true_count}
    unknown = rank(unnamed, truths, UNKNOWN)
    return OpenSetScores(
        ap={label: ranking.average_precision for label, ranking in present.items()},
        unknown_recall=unknown.recall if unknown.true_count else None,
        unknown_ap=unknown.average_precision if unknown.true_count else None,
        wilderness_impact=wilderness_impact(list(present.values())),
        open_set_errors=sum(int(ranking.covered.sum()) for ranking in rankings.values()),
    )


def _as_label(truths: Sequence[Truth], kind: int, label: int) -> list[Truth]:
    return [replace(t, labels=np.where(t.labels == kind, label, BACKGROUND)) for t in truths]


def matched_aps(
    found: Sequence[Detections], truths: Sequence[Truth], species: Sequence[int], added: Sequence[int]
) -> Mapping[int, tuple[int | None, float]]:
    """Each species' added class, one to one so that the APs sum highest, and its AP.

    A species that is itself among `added` keeps its class.
    """

    def ap(kind: int, label: int) -> float:
        return rank(found, _as_label(truths, kind, label), label).average_precision

    result: dict[int, tuple[int | None, float]] = {
        kind: (kind, ap(kind, kind)) if kind in added else (None, 0.0) for kind in species
    }
    free, spare = [k for k in species if k not in added], [label for label in added if label not in species]
    table = np.array([[ap(kind, label) for label in spare] for kind in free]).reshape(len(free), len(spare))
    for row, column in zip(*linear_sum_assignment(table, maximize=True), strict=True):
        if table[row, column]:
            result[free[row]] = spare[column], float(table[row, column])
    return result


def shown_scores(
    shown: Sequence[Detections], truths: Sequence[Truth], kind: int, label: int | None
) -> dict[str, float]:
    """Precision, recall and F1 of the boxes that are shown as `label`, for the true boxes of `kind`."""
    if label is None:
        return dict.fromkeys(("precision", "recall", "f1"), 0.0)
    ranking = rank(shown, _as_label(truths, kind, label), label)
    hits, count = int(ranking.hits.sum()), len(ranking.hits)
    return {
        "precision": hits / max(count, 1),
        "recall": ranking.recall,
        "f1": 2 * hits / max(count + ranking.true_count, 1),
    }


def cluster_scores(kinds: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    """Purity, Rand index and pairwise F-score. The samples left out (label -1) count as one more cluster."""
    (_, wrongly_joined), (wrongly_parted, joined) = pair_confusion_matrix(kinds, clusters)
    return {
        "purity": float(contingency_matrix(kinds, clusters).max(0).sum() / len(kinds)),
        "rand_index": float(rand_score(kinds, clusters)),
        "f_score": float(2 * joined / max(2 * joined + wrongly_joined + wrongly_parted, 1)),
    }
