"""DEM, the discrepancy enhancement module (eqs. 6-13): training losses that part known from unknown."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from o2exp_ros.model.similarity import VECTOR_WIDTH, cosines, focal_loss, one_hot, similarity, triplet_loss
from o2exp_ros.model.targets import masked_mean
from o2exp_ros.structures.classes import IGNORED, UNKNOWN

ENERGY_LOW, ENERGY_HIGH = -3.0, 0.0


def free_energies(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Eqs. 9-11: the known and the unknown energy, from logits laid out as known, unknown, background."""
    return -logits[..., :-2].logsumexp(-1), -logits[..., -2]


def energy_loss(logits: Tensor, is_known: Tensor) -> Tensor:
    """Eq. 12, region by region."""
    known, unknown = free_energies(logits)
    own, other = torch.where(is_known, known, unknown), torch.where(is_known, unknown, known)
    return (own - ENERGY_LOW).relu() + (ENERGY_HIGH - other).relu()


def binary_loss(known_logit: Tensor, is_known: Tensor) -> Tensor:
    """Eq. 13, region by region."""
    return functional.binary_cross_entropy_with_logits(known_logit, is_known.float(), reduction="none")


class DEM(nn.Module):
    def __init__(self, *, width: int, classes: int) -> None:
        super().__init__()
        self.projection = nn.Linear(width, VECTOR_WIDTH)
        self.vectors = nn.Parameter(torch.randn(classes + 1, VECTOR_WIDTH) * 0.1)  # the last is `unknown`
        self.known = nn.Linear(width, 1)

    def forward(self, hidden: Tensor, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        is_known, is_object = labels >= 0, labels >= UNKNOWN
        is_class = one_hot(torch.where(labels == UNKNOWN, len(self.vectors) - 1, labels), len(self.vectors))
        cosine = cosines(self.projection(hidden), self.vectors)
        focal = focal_loss(similarity(cosine), is_class) * (labels != IGNORED)[..., None]
        return {
            "dem_similarity": focal.sum() / is_object.sum().clamp(min=8) + triplet_loss(cosine, is_class),
            "dem_energy": masked_mean(energy_loss(logits, is_known), is_object),
            "dem_binary": masked_mean(binary_loss(self.known(hidden)[..., 0], is_known), is_object),
        }
