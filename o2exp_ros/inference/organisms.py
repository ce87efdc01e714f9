"""A linear head that tells labelled organisms from the other things that OpenSLD proposes.

OpenSLD learns outlined stones as `unknown`, or it would miss camouflaged animals. This ranks them down again.
"""

from typing import NamedTuple

import numpy as np

from o2exp_ros.model.model_file import ModelFile

_NAME = "organisms/head"
_NEUTRAL = -1.4  # log-odds, about those of a camouflaged animal
_WEIGHT, _REACH = 0.3, 3.0


class OrganismHead(NamedTuple):
    weights: np.ndarray  # (D,)
    bias: float

    def shift(self, embeddings: np.ndarray) -> np.ndarray:
        """What to add (N,) to the log-odds of each box's unknown score."""
        return _WEIGHT * (embeddings @ self.weights + self.bias - _NEUTRAL).clip(-_REACH, _REACH)

    def arrays(self) -> dict[str, np.ndarray]:
        return {_NAME: np.append(self.weights, self.bias).astype(np.float32)}


def read_organism_head(model: ModelFile) -> OrganismHead | None:
    stored = model.arrays.get(_NAME)
    return None if stored is None else OrganismHead(stored[:-1], float(stored[-1]))
