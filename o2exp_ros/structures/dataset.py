"""A labelled data set, whatever format it was read from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    xyxy: np.ndarray  # (N, 4) float32, in the image's pixels
    names: tuple[str, ...]  # the class of each box


@dataclass(frozen=True)
class Dataset:
    images: tuple[LabelledImage, ...]
    classes: tuple[str, ...]
