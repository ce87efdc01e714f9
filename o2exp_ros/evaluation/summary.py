"""A measurement's figures and pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.evaluation.figures import cluster_map, energy_histograms
from o2exp_ros.evaluation.measure import Measurement, cluster_true_boxes
from o2exp_ros.evaluation.metrics import (
    cluster_scores,
    h_score,
    matched_aps,
    mean,
    open_set_scores,
    shown_scores,
)
from o2exp_ros.structures.classes import ClassInfo, Origin

_MIN_TO_CLUSTER = 5
_TITLES = {
    "known_map": "Known mAP",
    "previous_map": "  of earlier tasks",
    "current_map": "  of this task",
    "known_precision": "Known, as shown: precision",
    "known_recall": "  recall",
    "known_f1": "  F1",
    "unknown_recall": "U-Recall",
    "unknown_ap": "Unknown AP",
    "wilderness_impact": "WI",
    "open_set_errors": "A-OSE",
    "h_score": "H-score",
    "novel_map": "Novel mAP",
    "novel_precision": "Novel, as shown: precision",
    "novel_recall": "  recall",
    "novel_f1": "  F1",
    "clusters": "Clusters",
    "purity": "  purity",
    "rand_index": "  Rand index",
    "f_score": "  F-score",
}


def summarise(
    measured: Measurement, classes: Sequence[ClassInfo], current: Sequence[int], settings: ClusterSettings
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The figures, and the pictures by name. `current` are the known classes of the newest task, if any."""
    found, truths, names = measured.found, measured.truths, measured.names
    labels = np.concatenate([truth.labels for truth in truths])
    added = [info.id for info in classes if info.origin != Origin.BASE and info.id not in measured.known]
    # A base class that is not scored is no guess at an unknown object either.
    unscored = [info.id for info in classes if info.id not in (*measured.known, *added)]
    scores = open_set_scores([f[~np.isin(f.labels, unscored)] for f in found], truths, measured.known)
    matches = matched_aps(found, truths, [label for label in measured.novel if label in labels], added)
    known_map = mean(list(scores.ap.values()))
    figures: dict[str, Any] = {
        "known_map": known_map,
        "previous_map": mean([ap for n, ap in scores.ap.items() if current and n not in current]),
        "current_map": mean([ap for n, ap in scores.ap.items() if n in current]),
        "unknown_recall": scores.unknown_recall,
        "unknown_ap": scores.unknown_ap,
        "wilderness_impact": scores.wilderness_impact,
        "open_set_errors": scores.open_set_errors,
        "h_score": h_score(known_map, scores.unknown_recall),
        "novel_map": mean([ap for _, ap in matches.values() if added]),
        "ap": {names[n]: ap for n, ap in scores.ap.items()}
        | {names[n]: m[1] for n, m in matches.items() if added},
        "matched": {names[n]: names[label] for n, (label, _) in matches.items() if label is not None},
    }
    given: dict[str, Mapping[int, int | None]] = {
        "known": {n: n for n in scores.ap},
        "novel": {n: label for n, (label, _) in matches.items() if added},
    }
    figures["shown"] = {}
    for group, pairs in given.items():
        own = {names[n]: shown_scores(measured.shown, truths, n, label) for n, label in pairs.items()}
        figures["shown"] |= own
        figures |= {
            f"{group}_{key}": mean([each[key] for each in own.values()])
            for key in ("precision", "recall", "f1")
        }
    known, novel = (measured.energies[np.isin(labels, group)] for group in (measured.known, measured.novel))
    pictures = {"energy": energy_histograms(known, novel)}
    if (samples := measured.samples) is not None:
        objects = samples.learned
        if len(objects) >= _MIN_TO_CLUSTER:
            clusters = cluster_true_boxes(samples, settings)
            figures |= {"clusters": int(clusters.max()) + 1} | cluster_scores(objects.labels, clusters)
            pictures["clusters"] = cluster_map(
                dive_space(samples)(objects.embeddings), objects.labels, clusters, names
            )
    return figures, pictures


def table(columns: Sequence[Mapping[str, Any]]) -> str:
    """One column for each task. Shares are in per cent."""

    def cell(value: float | None) -> str:
        return "-" if value is None else str(value) if isinstance(value, int) else f"{100 * value:.1f}"

    rows = [("Task", [str(n + 1) for n in range(len(columns))])] if len(columns) > 1 else []
    rows += [(title, [cell(figures.get(key)) for figures in columns]) for key, title in _TITLES.items()]
    for name in dict.fromkeys(name for figures in columns for name in figures["ap"]):
        match = columns[-1]["matched"].get(name, name)
        title = f"AP of {name}" + (f" as {match}" if match != name else "")
        rows.append((title, [cell(figures["ap"].get(name)) for figures in columns]))
    rows = [(title, cells) for title, cells in rows if set(cells) != {"-"}]
    width = max(len(title) for title, _ in rows)
    return "\n".join(title.ljust(width) + "".join(text.rjust(8) for text in cells) for title, cells in rows)
