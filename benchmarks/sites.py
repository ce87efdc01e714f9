"""What the benchmarks share: the three sites' labelled dives."""

from pathlib import Path

import numpy as np

from o2exp_ros.inference.detector import Detector
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import IGNORED
from o2exp_ros.training.scoring import Truth

KNOWN = ("echinus", "starfish", "fish", "crab")
SITES = {
    "transect": ("holothurian", "scallop"),
    "aquarium": ("jellyfish", "stingray"),
    "seabed": ("holothurian", "scallop"),
}
_MAX_FRAMES = 110


def dive_frames(site: Path, detector: Detector) -> tuple[list[np.ndarray], list[Truth]]:
    """Evenly spaced frames at the detector's size. The novel species' labels follow the known ones."""
    images = sorted(read_dataset(site / "dive.json", site / "dive").images, key=lambda image: image.path)
    labels = {name: n for n, name in enumerate(KNOWN + SITES[site.name])}
    pictures, truths = [], []
    for image in images[:: -(-len(images) // _MAX_FRAMES)]:
        original = read_image(image.path)
        pictures.append(detector.fitted(original))
        xyxy = image.xyxy * max(pictures[-1].shape) / max(original.shape)
        truths.append(Truth(xyxy, np.array([labels.get(name, IGNORED) for name in image.names], int)))
    return pictures, truths


def row(*cells: str | float) -> str:
    return "| " + " | ".join(cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells) + " |"
