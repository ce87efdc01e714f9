"""One pass of a model over a labelled data set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from tqdm import tqdm

from o2exp_ros.config.settings import ClusterSettings
from o2exp_ros.discovery.detclust import NO_CLUSTER
from o2exp_ros.discovery.kinds import kinds
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.embedders import TrunkEmbedder
from o2exp_ros.inference.plain import as_maps
from o2exp_ros.model.dem import free_energies
from o2exp_ros.model.opensld import OpenSLD
from o2exp_ros.model.trunk import Maps
from o2exp_ros.model.weights import load_opensld
from o2exp_ros.perception.sampling import make_keyframe
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import IGNORED, UNKNOWN, label_of, with_taught
from o2exp_ros.structures.dataset import LabelledImage
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import size_of
from o2exp_ros.structures.samples import Role, Samples
from o2exp_ros.training.scoring import Truth

_MAX_SAMPLES = 1500


@dataclass(frozen=True)
class Measurement:
    names: dict[int, str]  # the model's classes, then the data set's that it lacks
    known: list[int]
    novel: list[int]
    found: list[Detections]
    shown: list[Detections]  # with the settings' thresholds
    truths: list[Truth]  # a class that is neither known nor novel is ignored
    energies: np.ndarray  # (N, 2): OpenSLD's known and unknown energy at each true box, in the truths' order
    samples: Samples | None  # novel objects at their true boxes and with their true labels, and seabed


@torch.no_grad()
def _energies(opensld: OpenSLD, maps: Maps, xyxy: np.ndarray) -> np.ndarray:
    logits = opensld.describe(maps, opensld.neck(maps), maps[0].new_tensor(xyxy)[None]).logits[0]
    return torch.stack(free_energies(logits), -1).cpu().numpy()


def measure(
    detector: Detector, images: Sequence[LabelledImage], known: Sequence[str], novel: Sequence[str]
) -> Measurement:
    classes = with_taught(detector.classes, novel)
    known_ids, novel_ids = ([label_of(classes, name) for name in names] for names in (known, novel))
    scored = {name: label_of(classes, name) for image in images for name in set(image.names)}
    scored = {name: label for name, label in scored.items() if label in known_ids + novel_ids}
    # Of a large data set, evenly spaced images are clustered.
    every = 1 + sum(scored.get(name) in novel_ids for image in images for name in image.names) // _MAX_SAMPLES
    rng, truths, energies, samples = np.random.default_rng(0), [], [np.zeros((0, 2))], []
    found, shown = list[Detections](), list[Detections]()
    showing, opensld = 0, load_opensld(detector.model, detector.backend.device)
    for image in tqdm(images, "Evaluating", unit="image", disable=None):
        original = read_image(image.path)
        features, labels = (
            detector.features(detector.fitted(original)),
            np.array([scored.get(n, IGNORED) for n in image.names], int),
        )
        boxes = Detections.labelled(image.xyxy, labels).rescaled(size_of(original), features.size_wh)
        candidates = detector.candidates(features, detector.floors(0), original)
        for kept, min_score in ((found, 0), (shown, None)):
            kept.append(
                detector.decode(candidates, features.size_wh, min_score).rescaled(
                    features.size_wh, size_of(original)
                )
            )
        truths.append(Truth(image.xyxy, labels))
        if len(boxes):
            energies.append(_energies(opensld, as_maps(features.maps), boxes.xyxy))
        if len(unknown := boxes[np.isin(labels, novel_ids)]):
            if showing % every == 0:
                samples.append(
                    make_keyframe(
                        TrunkEmbedder(detector, turned=True), features, unknown, boxes.xyxy, rng
                    ).samples
                )
            showing += 1
    names = {info.id: info.name for info in classes}
    joined = Samples.joined(samples) if samples else None
    return Measurement(names, known_ids, novel_ids, found, shown, truths, np.concatenate(energies), joined)


def cluster_true_boxes(samples: Samples, settings: ClusterSettings) -> np.ndarray:
    """The cluster of each sample that is not seabed, found without its label."""
    is_object = samples.roles == Role.OBJECT
    waiting = replace(samples, labels=np.full(len(samples), UNKNOWN), tracks=np.arange(len(samples)))
    clusters = np.full(len(samples), NO_CLUSTER)
    for number, rows in enumerate(sorted(kinds(waiting, settings), key=len, reverse=True)):
        clusters[rows] = number
    return clusters[is_object]
