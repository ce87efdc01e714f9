"""How well a BSDet still finds its classes in held-out exemplars."""

from collections.abc import Sequence

from o2exp_ros.inference.plain import detect_classes
from o2exp_ros.learning.scoring import Truth, rank
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.training.patches import PATCH_SIZE, LabelledMaps, batched

_PROPOSALS = 40


def held_out_aps(bsdet: BSDet, patches: Sequence[LabelledMaps]) -> dict[int, float]:
    """The AP of each of its classes that the patches show."""
    device, size = bsdet.vectors.device, (PATCH_SIZE, PATCH_SIZE)
    found = [detect_classes(bsdet, batched([patch], device)[0], size, _PROPOSALS) for patch in patches]
    truths = [Truth(patch.xyxy, patch.labels) for patch in patches]
    rankings = {label: rank(found, truths, label) for label in range(len(bsdet.vectors))}
    return {label: ranking.average_precision for label, ranking in rankings.items() if ranking.true_count}
