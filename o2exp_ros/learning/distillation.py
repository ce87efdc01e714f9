"""Losses that hold the earlier classes in place while new ones are learned."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from o2exp_ros.model.frpn import Anchors
from o2exp_ros.model.similarity import cosines
from o2exp_ros.model.targets import Targets, masked_mean


def vector_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Eq. 22, for the teacher's vectors (K, D) and the first K of the student's."""
    return (1 - cosines(student[: len(teacher)], teacher).diagonal()).sum()


def relation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Eq. 23, likewise."""
    earlier = student[: len(teacher)]
    return (cosines(teacher, teacher) - cosines(earlier, earlier)).square().sum()


def anchor_loss(student: Anchors, teacher: Anchors, targets: Targets, held: Tensor) -> Tensor:
    """Inside the targets that are `held` (B, M), FRPN keeps its objectness and its boxes."""
    xy, boxes = student.xy[None, :, None], targets.xyxy[:, None]
    inside = (((xy > boxes[..., :2]) & (xy < boxes[..., 2:])).all(-1) & held[:, None]).any(-1)
    foreground = teacher.foreground_logit.sigmoid()
    drift = (
        (student.foreground_logit.sigmoid() - foreground).square()
        + (student.centerness - teacher.centerness).square()
        + foreground * (student.ltrb.log1p() - teacher.ltrb.log1p()).square().mean(-1)
    )
    return masked_mean(drift, inside)


def ekd_loss(logits: Tensor, is_class: Tensor, is_current: Tensor) -> Tensor:
    """DEUS's EKD, for logits (..., K): an object's energy is to be lowest in its own group of classes.

    The groups are the classes being taught, `is_current` (K,), and the others.
    """
    if is_current.all():
        return logits.new_zeros(())
    lead = logits[..., is_current].logsumexp(-1) - logits[..., ~is_current].logsumexp(-1)
    is_new = (is_class & is_current).any(-1)
    return masked_mean(softplus(torch.where(is_new, -lead, lead)), is_class.any(-1))
