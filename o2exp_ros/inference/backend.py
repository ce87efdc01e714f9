"""What an engine asks of the code that runs the network."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from o2exp_ros.model.model_file import ModelFile

# The trunk's maps (1, C, H, W), as a backend's own arrays or tensors. `torch.as_tensor` takes either.
Features = list[Any]


class ClassCandidates(NamedTuple):
    xyxy: np.ndarray  # (R, 4)
    scores: np.ndarray  # (R, K): similarity times objectness
    embeddings: np.ndarray  # (R, D), taken before the boxes were refined


class UnknownCandidates(NamedTuple):
    xyxy: np.ndarray  # (R, 4)
    confidence: np.ndarray  # (R,) that the region is an object
    probabilities: np.ndarray  # (R, K + 2): the base classes, unknown, background
    embeddings: np.ndarray


ClassFinder = Callable[[Features, int], ClassCandidates]  # from the maps and the number of proposals


class Backend(Protocol):
    description: str
    device: str  # as torch names it

    def maps(self, bgr: np.ndarray) -> Features:
        """Two threads may call it."""

    def one_off_maps(self, bgr: np.ndarray) -> Features:
        """The same, for a picture whose size will not come again and is not worth preparing for."""

    def class_finder(self, model: ModelFile) -> ClassFinder:
        """The model's BSDet, ready to run. Another thread may be detecting meanwhile."""

    def find_unknown(self, maps: Features, proposals: int) -> UnknownCandidates: ...

    def embed(self, maps: Features, xyxy: np.ndarray) -> np.ndarray:
        """The (N, D) features on which boxes are compared."""
