"""EUS, from DEUS: known and unknown objects are sent to two halves of a fixed simplex ETF."""

import math

import torch
from torch import Tensor, nn
from torchvision.ops import sigmoid_focal_loss

from o2exp_ros.model.similarity import BETA, GAMMA
from o2exp_ros.model.targets import masked_mean
from o2exp_ros.structures.classes import IGNORED, UNKNOWN

ETF_VECTORS = 128
MARGIN = 0.5


def simplex_etf(count: int) -> Tensor:
    """`count` unit vectors (count, count), every pair at a cosine of -1 / (count - 1)."""
    return (torch.eye(count) - 1 / count) * math.sqrt(count / (count - 1))


def subspace_scores(features: Tensor, etf: Tensor) -> Tensor:
    """The known and the unknown score (..., 2), both zero for a feature of zero."""
    return (features @ etf.T).unflatten(-1, (2, -1)).logsumexp(-1) - math.log(len(etf) / 2)


def eus_losses(scores: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """A margin between the two scores of an object; background is to have neither."""
    side = torch.stack([labels >= 0, labels == UNKNOWN], -1)
    offset = scores[..., 1] - scores[..., 0]
    shortfall = (MARGIN + torch.where(labels >= 0, offset, -offset)).relu()
    focal = sigmoid_focal_loss(scores, side.to(scores.dtype), BETA, GAMMA).sum(-1)
    return {
        "eus_margin": masked_mean(shortfall.square(), side.any(-1)),
        "eus_focal": masked_mean(focal, labels != IGNORED),
    }


class EUS(nn.Module):
    etf: Tensor

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(width, ETF_VECTORS)
        self.register_buffer("etf", simplex_etf(ETF_VECTORS), persistent=False)
        self.statistics = nn.BatchNorm1d(2, affine=False, momentum=0.02)

    def forward(self, hidden: Tensor, unknown_logit: Tensor) -> tuple[Tensor, Tensor]:
        """The subspace scores, and the calibrated unknown logit.

        The logit gains the standardised offset between the scores, times the logits' spread. Both come
        from training: a frame's own statistics would promote something even on bare sand.
        """
        scores = subspace_scores(self.projection(hidden), self.etf)
        pairs = torch.stack([scores[..., 1] - scores[..., 0], unknown_logit], -1).detach()
        offset = self.statistics(pairs.flatten(0, -2))[:, 0].view_as(unknown_logit)
        assert self.statistics.running_var is not None
        return scores, unknown_logit + offset * self.statistics.running_var[1].sqrt()
