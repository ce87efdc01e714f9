"""FRPN, the fused region proposal network (eqs. 1-5), with one anchor point in each cell."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from o2exp_ros.model.geometry import LARGEST_LOG_DISTANCE, OFF_PEAK, STRIDES, anchor_points
from o2exp_ros.model.neck import conv_block
from o2exp_ros.model.targets import Targets, area
from o2exp_ros.model.trunk import Maps
from o2exp_ros.structures.classes import IGNORED

_LEVEL_SIZES = ((0, 56), (36, 128), (90, 1e6))  # root of the area of the objects that each level answers for
_CORE_CENTERNESS = 0.45  # anchors at least this central are foreground
_HARD_NEGATIVES = 24  # per image


def objectness(centerness: Tensor, foreground: Tensor, centerness_share: float = 0.5) -> Tensor:
    """Eq. 1, in which the two cues have equal shares."""
    return centerness**centerness_share * foreground ** (1 - centerness_share)


def centerness_target(ltrb: Tensor) -> Tensor:
    """Eq. 3, from an anchor's distances (..., 4) to the sides of a box; zero outside it."""
    near = torch.minimum(ltrb[..., :2], ltrb[..., 2:]).clamp(min=0)
    far = torch.maximum(ltrb[..., :2], ltrb[..., 2:]).clamp(min=1e-6)
    return (near / far).prod(-1).sqrt()


@dataclass(frozen=True)
class Anchors:
    """FRPN's predictions at the A anchor points of all levels, finest level first."""

    xy: Tensor  # (A, 2)
    levels: Tensor  # (A,)
    foreground_logit: Tensor  # (B, A)
    centerness: Tensor  # (B, A)
    ltrb: Tensor  # (B, A, 4)
    sizes_hw: list[tuple[int, int]]


class FRPN(nn.Module):
    def __init__(self, *, width: int) -> None:
        super().__init__()
        predictors = [nn.Conv2d(width, 6, 1) for _ in STRIDES]
        for predictor in predictors:
            nn.init.normal_(predictor.weight, std=0.01)
        self.heads = nn.ModuleList(nn.Sequential(conv_block(width, width, 3), p) for p in predictors)

    def forward(self, fused: Maps) -> Anchors:
        by_level = [head(level).flatten(2) for head, level in zip(self.heads, fused, strict=True)]
        raw = torch.cat(by_level, 2).mT.float()  # boxes need more than half precision
        sizes_hw = [(level.shape[2], level.shape[3]) for level in fused]
        xy, levels = (torch.from_numpy(part).to(raw.device) for part in anchor_points(sizes_hw))
        stride = raw.new_tensor(STRIDES)[levels, None]
        return Anchors(
            xy=xy,
            levels=levels,
            foreground_logit=raw[..., 0],
            centerness=raw[..., 1].sigmoid(),
            ltrb=raw[..., 2:].clamp(max=LARGEST_LOG_DISTANCE).exp() * 2 * stride,
            sizes_hw=sizes_hw,
        )


@torch.no_grad()
def propose(anchors: Anchors, count: int, centerness_share: float = 0.5) -> tuple[Tensor, Tensor]:
    """The boxes (B, R, 4) and objectness (B, R) of the best anchors, each level's local peaks first."""
    scores = objectness(anchors.centerness, anchors.foreground_logit.sigmoid(), centerness_share)
    by_level = zip(scores.split([h * w for h, w in anchors.sizes_hw], 1), anchors.sizes_hw, strict=True)
    nearby = torch.cat(
        [functional.max_pool2d(s.unflatten(1, hw), 3, 1, 1).flatten(1) for s, hw in by_level], 1
    )
    best = torch.where(scores == nearby, scores, OFF_PEAK * scores).topk(min(count, scores.shape[1])).indices
    ltrb, xy = anchors.ltrb.gather(1, best[..., None].expand(-1, -1, 4)), anchors.xy[best]
    return torch.cat([xy - ltrb[..., :2], xy + ltrb[..., 2:]], -1), scores.gather(1, best)


def frpn_losses(
    anchors: Anchors, targets: Targets, *, hard_negative_weight: float = 0.5
) -> dict[str, Tensor]:
    """Eqs. 2, 4 and 5. Every object weighs the same, however many anchors it covers.

    Centerness and localisation learn inside objects only, so they never call an unlabelled
    animal background.
    """
    xy, boxes = anchors.xy[None, :, None], targets.xyxy[:, None]
    distances = torch.cat([xy - boxes[..., :2], boxes[..., 2:] - xy], -1)  # (B, A, M, 4)
    centrality = centerness_target(distances)
    low, high = torch.tensor(_LEVEL_SIZES, device=xy.device)[anchors.levels, :, None].unbind(1)
    owned = (centrality > 0) & targets.is_object[:, None] & (area(boxes) >= low**2) & (area(boxes) < high**2)
    best_anchor = centrality == (centrality * owned).amax(1, keepdim=True)
    core = owned & ((centrality >= _CORE_CENTERNESS) | best_anchor)
    # An anchor serves the smallest object whose core it is in, else the one it is most central to.
    claim = torch.where(core, 2 + 1 / (1 + area(boxes).sqrt()), centrality * owned)
    owner = claim.argmax(-1)
    is_owner = functional.one_hot(owner, claim.shape[-1]).bool()
    objects = targets.is_object.sum().clamp(min=1)

    def share(weights: Tensor) -> Tensor:
        weights = weights * is_owner
        return (weights / weights.sum(1, keepdim=True).clamp(min=1e-6)).sum(-1) / objects

    ltrb = distances.gather(2, owner[..., None, None].expand(-1, -1, 1, 4))[:, :, 0]
    size = (ltrb[..., :2] + ltrb[..., 2:]).clamp(min=STRIDES[0]).repeat(1, 1, 2)
    doubtful = ((centrality > 0) & (targets.labels == IGNORED)[:, None]).any(-1)
    background = ~doubtful & ~(owned & (centrality > 0.2) | core).any(-1)
    false_alarm = functional.softplus(anchors.foreground_logit) * background
    hardest = false_alarm.topk(min(_HARD_NEGATIVES, false_alarm.shape[1])).values
    missed = functional.softplus(-anchors.foreground_logit)
    return {
        "frpn_cls": (missed * share(core.float())).sum()
        + false_alarm.mean()
        + hard_negative_weight * hardest.mean(),
        "frpn_cent": 2 * ((anchors.centerness - centerness_target(ltrb)).abs() * share(owned.float())).sum(),
        "frpn_loc": (((anchors.ltrb - ltrb).abs() / size).sum(-1) * share(centrality * owned)).sum(),
    }
