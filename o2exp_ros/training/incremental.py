"""Few-shot incremental learning of BSDet: iCaRL replay, gradient rescaling and distillation."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.similarity import similarity
from o2exp_ros.model.targets import masked_mean, match
from o2exp_ros.settings import LearnSettings
from o2exp_ros.training.base import rate_factor
from o2exp_ros.training.distillation import relation_loss, vector_loss
from o2exp_ros.training.exemplars import box_features
from o2exp_ros.training.patches import PATCH_SIZE, LabelledMaps, batched

_ON_CLASSES, _ANYWHERE, _REPLAYED = 5, 2, 4  # patches in a step
_SCORE_WEIGHT = 30.0


class Learner:
    """Trains a copy of BSDet to find the classes `taught`, which may be new or learned before.

    Batch normalisation keeps its base statistics: a dive is too narrow a sample to replace them.
    """

    def __init__(
        self,
        teacher: BSDet,
        exemplars: Sequence[LabelledMaps],
        taught: Sequence[int],
        settings: LearnSettings,
        rng: np.random.Generator,
    ) -> None:
        self.student = copy.deepcopy(teacher).eval()
        self._teacher, self._exemplars, self._taught = teacher, exemplars, taught
        self._settings, self._rng = settings, rng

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

    def train(self, frames: Sequence[LabelledMaps], steps: int) -> None:
        # Adam divides a gradient by its own size, which would undo eq. 21. So the neck gets plain SGD.
        heads = [p for name, p in self.student.named_parameters() if not name.startswith("neck.")]
        optimisers = [
            torch.optim.SGD(self.student.neck.parameters(), self._settings.neck_learning_rate, momentum=0.9),
            torch.optim.AdamW(heads, self._settings.learning_rate, weight_decay=0, fused=True),
        ]
        boxes = [
            [(f, n) for f in frames for n in np.flatnonzero(f.labels == label)] for label in self._taught
        ]
        boxes = [of_class for of_class in boxes if of_class]
        for step in range(steps):
            loss = torch.stack(list(self._losses(self._draw(frames, boxes)).values())).sum()
            if not loss.isfinite():
                raise FloatingPointError("the loss is not finite")
            self.student.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(heads, 10, foreach=True)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate_factor(step, steps)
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
        student, teacher, settings = self.student, self._teacher, self._settings
        maps, targets = batched(patches, student.vectors.device)
        anchors, output = student(
            maps, targets, rpn_gradient=settings.rpn_gradient, head_gradient=settings.head_gradient
        )

        # iCaRL: the classes not being taught keep the scores that they gave, except on what is being taught.
        with torch.no_grad():
            before = teacher.describe(maps, teacher.neck(maps), output.regions)
        taught = torch.tensor(self._taught, device=before.cosine.device)
        kept = ~torch.isin(torch.arange(len(teacher.vectors), device=taught.device), taught)
        drift = (
            similarity(output.cosine[..., : len(kept)]) - similarity(before.cosine)
        ).square() @ kept.float()
        elsewhere = ~torch.isin(match(output.regions, targets).labels, taught)
        distilled = {
            "scores": _SCORE_WEIGHT * masked_mean(drift, elsewhere),
            "rep": vector_loss(student.vectors, teacher.vectors.detach()),
            "rep_mat": relation_loss(student.vectors, teacher.vectors.detach()),
        }
        return student.losses(anchors, output, targets) | {
            k: settings.distillation * v for k, v in distilled.items()
        }
