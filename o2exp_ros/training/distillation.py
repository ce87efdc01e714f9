"""Losses that hold the earlier classes in place while new ones are learned."""

from torch import Tensor

from o2exp_ros.model.similarity import cosines


def vector_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Eq. 22, for the teacher's vectors (K, D) and the first K of the student's."""
    return (1 - cosines(student[: len(teacher)], teacher).diagonal()).sum()


def relation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Eq. 23, likewise."""
    earlier = student[: len(teacher)]
    return (cosines(teacher, teacher) - cosines(earlier, earlier)).square().sum()
