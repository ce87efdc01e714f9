"""Few-shot incremental learning of BSDet: iCaRL replay, gradient rescaling and distillation."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from o2exp_ros.config.settings import LearnSettings
from o2exp_ros.learning.distillation import anchor_loss, ekd_loss, relation_loss, vector_loss
from o2exp_ros.model.bsdet import BSDet, BSDetOutput
from o2exp_ros.model.frpn import Anchors
from o2exp_ros.model.similarity import one_hot, similarity
from o2exp_ros.model.targets import masked_mean, match
from o2exp_ros.model.trunk import Maps
from o2exp_ros.training.base import rate_factor
from o2exp_ros.training.exemplars import box_features
from o2exp_ros.training.patches import PATCH_SIZE, LabelledMaps, batched

_ON_CLASSES, _ANYWHERE, _REPLAYED = 5, 2, 5  # patches in a step
_LARGEST_GRADIENT = 3.0
_SCORE_WEIGHT = 30.0
_ANCHOR_WEIGHT = 120.0
_DELTA_WEIGHT = 10.0
_EKD_SCALE = 5.0  # from cosines to logits


class _Before(NamedTuple):
    """The teachers' answers: for each class its first teacher's, and for boxes the very first one's."""

    cosine: Tensor
    vectors: Tensor
    deltas: Tensor
    anchors: Anchors


class Learner:
    """Trains a copy of the last teacher to find the classes `taught`, which may be new or learned before.

    Every other class is held to the first teacher that has it, or to the last if it has been `adapted` since;
    with `overrule`, not on the taught boxes.
    Batch normalisation keeps its base statistics: a dive is too narrow a sample to replace them.
    """

    def __init__(
        self,
        teachers: Sequence[BSDet],
        exemplars: Sequence[LabelledMaps],
        taught: Sequence[int],
        settings: LearnSettings,
        rng: np.random.Generator,
        *,
        overrule: bool,
        adapted: Sequence[int],
    ) -> None:
        self.student = copy.deepcopy(teachers[-1]).eval()
        self._teachers, self._exemplars, self._taught = teachers, exemplars, taught
        self._settings, self._rng, self._overrule, self._adapted = settings, rng, overrule, adapted

    def add_classes(self, frames: Sequence[LabelledMaps]) -> None:
        """Start each new class's vector from how the mean feature of its boxes differs from the others'.

        The plain means will not do: base training has put all unknown things in one place.
        """
        features = np.concatenate([box_features(self.student, frame) for frame in frames])
        labels = np.concatenate([frame.labels for frame in frames])
        if new := range(len(self.student.vectors), max(self._taught) + 1):
            means = np.array([features[labels == label].mean(0) for label in new])
            others = np.array(
                [features[labels != label].sum(0) / max((labels != label).sum(), 1) for label in new]
            )
            vectors = normalize(torch.tensor(means)) + normalize(torch.tensor(means - others))
            self.student.add_classes(vectors.to(self.student.vectors))

    def train(self, frames: Sequence[LabelledMaps], steps: Sequence[int]) -> None:
        """Take these steps of the schedule."""
        # Adam divides a gradient by its own size, which would undo eq. 21. So the body gets plain SGD.
        body, heads = (
            [p for name, p in self.student.named_parameters() if name.startswith(("trunk.", "neck.")) == side]
            for side in (True, False)
        )
        optimisers = [
            torch.optim.SGD(body, self._settings.neck_learning_rate, momentum=0.9),
            torch.optim.AdamW(heads, self._settings.learning_rate, weight_decay=0, fused=True),
        ]
        boxes = [
            [(f, n) for f in frames for n in np.flatnonzero(f.labels == label)] for label in self._taught
        ]
        boxes = [of_class for of_class in boxes if of_class]
        rescaling = max(self._settings.rpn_gradient, self._settings.head_gradient)
        for step in steps:
            loss = torch.stack(list(self._losses(self._draw(frames, boxes)).values())).sum()
            if not loss.isfinite():
                raise FloatingPointError("the loss is not finite")
            self.student.zero_grad()
            loss.backward()
            for part, factor in ((body, rescaling), (heads, 1)):
                torch.nn.utils.clip_grad_norm_(part, factor * _LARGEST_GRADIENT, foreach=True)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate_factor(
                    step, self._settings.steps
                )
                optimiser.step()

    def _draw(
        self, frames: Sequence[LabelledMaps], boxes: list[list[tuple[LabelledMaps, np.intp]]]
    ) -> list[LabelledMaps]:
        """A step's patches: around each taught class alike, anywhere in the dive, and from the exemplars."""
        rng, patches = self._rng, []
        for which in rng.integers(len(boxes), size=_ON_CLASSES):
            frame, box = boxes[which][rng.integers(len(boxes[which]))]
            patches.append(
                frame.patch(frame.xyxy[box].reshape(2, 2).mean(0) + rng.normal(0, PATCH_SIZE / 8, 2))
            )
        anywhere = [frames[n] for n in rng.integers(len(frames), size=_ANYWHERE)]
        patches += [frame.patch(rng.uniform(0, frame.size_wh)) for frame in anywhere]
        return patches + [self._exemplars[n] for n in rng.integers(len(self._exemplars), size=_REPLAYED)]

    def _losses(self, patches: list[LabelledMaps]) -> dict[str, Tensor]:
        student, settings = self.student, self._settings
        maps, targets = batched(patches, student.vectors.device)
        anchors, output = student(
            maps, targets, rpn_gradient=settings.rpn_gradient, head_gradient=settings.head_gradient
        )
        is_class = one_hot(match(output.regions, targets).labels, len(student.vectors))
        taught = one_hot(torch.tensor(self._taught, device=is_class.device), len(student.vectors)).any(0)
        before = self._before(maps, output)
        base = len(self._teachers[0].vectors)

        # iCaRL: the classes not being taught keep the scores that they gave. So do the base classes' boxes.
        drift = (similarity(output.cosine) - similarity(before.cosine)).square() @ (~taught).float()
        moved = (output.deltas - before.deltas).square().mean(-1)
        is_base = (targets.labels >= 0) & (targets.labels < base)
        distilled = (
            _SCORE_WEIGHT * masked_mean(drift, ~((is_class & taught).any(-1) & self._overrule))
            + _ANCHOR_WEIGHT * anchor_loss(anchors, before.anchors, targets, is_base)
            + _DELTA_WEIGHT * masked_mean(moved, is_class[..., :base].any(-1))
            + vector_loss(student.vectors, before.vectors)
            + relation_loss(student.vectors, before.vectors)
        )
        return student.losses(anchors, output, targets, None if self._overrule else taught) | {
            "distillation": settings.distillation * distilled,
            "ekd": settings.ekd * ekd_loss(_EKD_SCALE * output.cosine, is_class, taught),
        }

    @torch.no_grad()
    def _before(self, maps: Maps, output: BSDetOutput) -> _Before:
        cosine, vectors = output.cosine.clone(), self._teachers[-1].vectors.clone()
        for teacher in reversed(self._teachers):
            body, fused = teacher.body(maps)
            described, classes = teacher.describe(body, fused, output.regions), len(teacher.vectors)
            own = [n for n in range(classes) if teacher is self._teachers[-1] or n not in self._adapted]
            cosine[..., own], vectors[own] = described.cosine[..., own], teacher.vectors[own]
        return _Before(cosine, vectors, described.deltas, self._teachers[0].rpn(fused))
