"""DetClust against scikit-learn's clusterers, on the true boxes of each dive's novel species.

python benchmarks/clustering.py DATA [--model M]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from sites import KNOWN, SITES, row
from sklearn.cluster import DBSCAN, HDBSCAN, KMeans

from o2exp_ros.config.settings import Settings
from o2exp_ros.discovery.appearance import dive_space
from o2exp_ros.discovery.detclust import detclust
from o2exp_ros.evaluation.measure import cluster_true_boxes, measure
from o2exp_ros.evaluation.metrics import cluster_scores
from o2exp_ros.inference.detector import Detector
from o2exp_ros.model.model_file import read_whole_model
from o2exp_ros.sources.datasets import read_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    args, settings, cells = parser.parse_args(), Settings(), defaultdict(list)
    detector = Detector(read_whole_model(args.model), settings)
    printed = replace(settings.cluster, neighbours=20, least_density=0.7, stop_ratio=0)
    for site, species in SITES.items():
        images = read_dataset(args.data / site / "dive.json", args.data / site / "dive").images
        samples = measure(detector, images, KNOWN, species).samples
        objects = samples.learned
        features = dive_space(samples, 0.5)(objects.embeddings)
        by_radius = [
            DBSCAN(eps, min_samples=8, metric="cosine").fit_predict(features)
            for eps in np.arange(0.1, 0.8, 0.05)
        ]
        methods = {
            "DetClust": cluster_true_boxes(samples, settings.cluster),
            "DetClust, printed constants": detclust(features, printed),
            "k-means, k given": KMeans(len(species), n_init=10, random_state=0).fit_predict(features),
            "DBSCAN, best radius": max(
                by_radius, key=lambda c: cluster_scores(objects.labels, c)["rand_index"]
            ),
            "HDBSCAN": HDBSCAN(8, copy=True).fit_predict(features),
        }
        for name, clusters in methods.items():
            scores = " / ".join(f"{100 * s:.0f}" for s in cluster_scores(objects.labels, clusters).values())
            cells[name].append(f"{scores} ({clusters.max() + 1})")
    print(row("Purity / Rand index / F-score (clusters)", *SITES))
    for name, by_site in cells.items():
        print(row(name, *by_site))


if __name__ == "__main__":
    main()
