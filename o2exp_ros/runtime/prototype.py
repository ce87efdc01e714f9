"""What a learned class looked like to the trunk when it was learned.

BSDet learns a class from one dive, with few other things to tell it from, so it would give that
name to the next new species too. As in iCaRL, the distance to the class's mean has the last word.
"""

from dataclasses import dataclass, fields

import numpy as np
import torch

from o2exp_ros.model.regions import appearance
from o2exp_ros.model.trunk import Maps
from o2exp_ros.modelfile import ModelFile

_PREFIX = "prototypes/"
_LEAST_TOLERANCE = 0.12


def embed(maps: Maps, xyxy: np.ndarray) -> np.ndarray:
    """The (N, D) features on which boxes are compared. The trunk's two finer maps part species best."""
    boxes = torch.tensor(xyxy, dtype=torch.float32, device=maps[0].device)
    return appearance(maps[:2], boxes[None])[0].cpu().numpy()


@dataclass(frozen=True)
class Prototype:
    origin: np.ndarray  # (D,) with `scale`, the space in which cosines are taken
    scale: np.ndarray  # (D,)
    centre: np.ndarray  # (D,) unit
    cosines: np.ndarray  # (N,) of the class's own boxes to the centre

    def agreement(self, embeddings: np.ndarray) -> np.ndarray:
        """(N,): 1 for what is as near the centre as the class's own boxes, falling to 0 beyond them."""
        features = (embeddings - self.origin) / self.scale
        cosine = features @ self.centre / np.maximum(np.linalg.norm(features, axis=1), 1e-9)
        low, typical = np.quantile(self.cosines, (0.2, 0.5))
        shortfall = np.maximum(low - cosine, 0)
        return np.exp(-((shortfall / max(1.5 * (typical - low), _LEAST_TOLERANCE)) ** 2))

    def arrays(self, label: int) -> dict[str, np.ndarray]:
        return {f"{_PREFIX}{label}/{name}": array.astype(np.float32) for name, array in vars(self).items()}


def read_prototypes(model: ModelFile) -> dict[int, Prototype]:
    return {
        info.id: Prototype(*(model.arrays[f"{_PREFIX}{info.id}/{part.name}"] for part in fields(Prototype)))
        for info in model.classes
        if f"{_PREFIX}{info.id}/centre" in model.arrays
    }
