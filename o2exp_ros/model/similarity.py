"""Classification by similarity to representative vectors (eqs. 6-8), shared by BSDet and DEM."""

import torch
from torch import Tensor
from torch.nn import functional

from o2exp_ros.model.geometry import ETA
from o2exp_ros.model.targets import masked_mean

BETA, GAMMA, DELTA = 0.25, 2.0, 0.15
VECTOR_WIDTH = 128


def cosines(features: Tensor, vectors: Tensor) -> Tensor:
    """Eq. 6, left: (..., D), (K, D) -> (..., K)."""
    return functional.normalize(features, dim=-1) @ functional.normalize(vectors, dim=-1).T


def similarity(cosine: Tensor) -> Tensor:
    """Eq. 6, right."""
    return torch.exp(-ETA * (1 - cosine) ** 2)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """(...) -> (..., K) booleans; all false for a label that is no class."""
    return labels[..., None] == torch.arange(classes, device=labels.device)


def focal_loss(score: Tensor, is_class: Tensor) -> Tensor:
    """Eq. 7, term by term."""
    score = score.clamp(1e-6, 1 - 1e-6)
    hit = -BETA * (1 - score) ** GAMMA * score.log()
    return torch.where(is_class, hit, -(1 - BETA) * score**GAMMA * (1 - score).log())


def triplet_loss(cosine: Tensor, is_class: Tensor) -> Tensor:
    """Eq. 8, averaged over the regions that have a class."""
    own = (cosine * is_class).sum(-1)
    rival = cosine.masked_fill(is_class, -1).amax(-1)
    return masked_mean((rival - own + DELTA).relu(), is_class.any(-1))
