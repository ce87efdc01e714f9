"""The energy histograms and the cluster map, as PNG."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#f0e442")


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def energy_histograms(known: np.ndarray, novel: np.ndarray) -> bytes:
    """From OpenSLD's two energies (N, 2) at the known and at the novel objects."""
    figure = Figure((10, 3.8), layout="constrained")
    figure.suptitle("OpenSLD's free energy at the true boxes")
    for column, name in enumerate(("Known energy", "Unknown energy")):
        axes = figure.add_subplot(1, 2, column + 1, xlabel=name, ylabel="Density")
        bins = np.histogram_bin_edges(np.append(known[:, column], novel[:, column]), 40).tolist()
        for group, energies, colour in zip(("known", "novel"), (known, novel), _COLOURS, strict=False):
            if len(energies):
                label = f"{len(energies)} {group} objects"
                axes.hist(energies[:, column], bins, density=True, alpha=0.6, color=colour, label=label)
        axes.legend()
    return _png(figure)


def _scatter(axes: Axes, points: np.ndarray, groups: np.ndarray, names: Mapping[int, str]) -> None:
    """The largest groups get a colour each. The rest, and group -1, are grey."""
    largest = sorted(set(groups.tolist()) - {-1}, key=lambda n: -(groups == n).sum())[: len(_COLOURS)]
    shown = [(groups == n, colour, names[n]) for n, colour in zip(largest, _COLOURS, strict=False)]
    shown.append((~np.isin(groups, largest), "#bbbbbb", "others"))
    dots = {
        f"{name} ({rows.sum()})": axes.scatter(points[rows, 0], points[rows, 1], s=9, c=c)
        for rows, c, name in shown
        if rows.any()
    }
    for text in axes.legend(dots.values(), dots.keys(), loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        text.set_parse_math(False)
    axes.set(xticks=[], yticks=[])


def cluster_map(
    features: np.ndarray, labels: np.ndarray, clusters: np.ndarray, names: Mapping[int, str]
) -> bytes:
    """A t-SNE map of the features (N, D), coloured by true class and by cluster."""
    points = TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=0).fit_transform(features)
    figure = Figure((12, 4.8), layout="constrained")
    figure.suptitle("The novel objects (t-SNE)")
    _scatter(figure.add_subplot(1, 2, 1, title="True classes"), points, labels, names)
    numbered = {n: f"cluster {n + 1}" for n in clusters.tolist()}
    _scatter(figure.add_subplot(1, 2, 2, title="DetClust"), points, clusters, numbered)
    return _png(figure)
