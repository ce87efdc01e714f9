"""What each class looked like to the trunk when it was learned.

BSDet has seen few things to tell a class from, so it would give that name to the next new species
too. As in iCaRL, the distance to the class's means has the last word.
"""

import math
from dataclasses import dataclass, field, fields, replace

import numpy as np

from o2exp_ros.geometry.feature_space import Space, cosine_kmeans
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import BACKGROUND

_PREFIX = "prototypes/"
_BOXES_PER_CENTRE = 25
_MAX_CENTRES = 64
_TIGHTEST = 0.85  # a few views of one animal understate how its kind varies


@dataclass(frozen=True)
class Prototype(Space):
    centres: np.ndarray  # (M, D) unit
    typical: np.ndarray  # () the median cosine of the class's own boxes to their nearest centre
    power: np.ndarray = field(default_factory=lambda: np.array(1.5))  # () from likeness to agreement

    @staticmethod
    def of(embeddings: np.ndarray, space: Space, views_per_box: float = 1) -> "Prototype":
        """Few centres for many boxes: an animal with a centre of its own would make the class seem tight."""
        features = space(embeddings)
        count = min(math.ceil(len(features) / views_per_box / _BOXES_PER_CENTRE), _MAX_CENTRES)
        centres = cosine_kmeans(features, features[np.linspace(0, len(features) - 1, count, dtype=int)])[1]
        typical = np.median((features @ centres.T).max(1)).clip(max=_TIGHTEST)
        return Prototype(space.origin, space.scale, centres, np.array(typical))

    def widened(self, embeddings: np.ndarray) -> "Prototype":
        """With centres for some more boxes. Past a limit, those added longest ago make room."""
        first, added = np.split(self.centres, [_MAX_CENTRES])
        added = np.vstack([added, Prototype.of(embeddings, self).centres])[-_MAX_CENTRES:]
        return replace(self, centres=np.vstack([first, added]))

    def likeness(self, embeddings: np.ndarray) -> np.ndarray:
        """(N,): 1 is as near a centre as the class's typical box, and 0 is three times as far."""
        return (3 - (1 - (self(embeddings) @ self.centres.T).max(1)) / (1 - self.typical)) / 2

    def agreement(self, embeddings: np.ndarray) -> np.ndarray:
        """The factor (N,) on the class's score."""
        return self.likeness(embeddings).clip(0, 1) ** self.power

    def arrays(self, label: int) -> dict[str, np.ndarray]:
        return {f"{_PREFIX}{label}/{name}": array.astype(np.float32) for name, array in vars(self).items()}


def _read(model: ModelFile, label: int) -> Prototype | None:
    if f"{_PREFIX}{label}/centres" not in model.arrays:
        return None
    names = {part.name: f"{_PREFIX}{label}/{part.name}" for part in fields(Prototype)}
    return Prototype(**{part: model.arrays[name] for part, name in names.items() if name in model.arrays})


def read_prototypes(model: ModelFile) -> dict[int, Prototype]:
    return {info.id: prototype for info in model.classes if (prototype := _read(model, info.id))}


def stoniness(base: ModelFile, embeddings: np.ndarray) -> np.ndarray:
    """Each box's likeness (N,) to the things that were outlined for base training; 0 if none were."""
    stones = _read(base, BACKGROUND)
    return stones.likeness(embeddings) if stones else np.zeros(len(embeddings))
