"""Calibrating the classes of an update, on frames that it has not learned from."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from o2exp_ros.inference.decoding import Prototypes, class_boxes
from o2exp_ros.inference.plain import class_candidates
from o2exp_ros.inference.platt import Platt, log_odds
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.structures.detections import Detections
from o2exp_ros.training.calibration import MIN_RAW, fit_platt
from o2exp_ros.training.patches import LabelledMaps
from o2exp_ros.training.scoring import Truth, rank

_TYPICAL = Platt(2.3, 2.4)  # of the base classes
_UNLABELLED = 0.8  # in log-odds: about half of a discovered class's "misses" are unsampled animals
_SHOWN = 1 / 3
_LOWEST_THRESHOLD = 0.08  # raw; a class with nothing like it in the dive would claim the next new species
_BOXES_PER_SAMPLE = 8  # a discovered class that shows more has spread to the seabed


class Calibration:
    def __init__(
        self,
        student: BSDet,
        prototypes: Prototypes,
        held_out: Sequence[LabelledMaps],
        copies: Iterable[LabelledMaps],
        proposals: int,
    ) -> None:
        self._found, self._truths, self._held_out = list[Detections](), list[Truth](), len(held_out)
        for frame in chain(held_out, copies):
            candidates = class_candidates(student, frame.maps, proposals)
            self._found.append(class_boxes(candidates, tuple(frame.size_wh[::-1]), prototypes, {}, MIN_RAW))
            self._truths.append(Truth(frame.xyxy, frame.labels))

    def _flooding_score(self, label: int, views: float) -> float:
        """The raw score under which the held-out frames would show too many boxes for their samples."""
        samples = sum(int((truth.labels == label).sum()) for truth in self._truths[: self._held_out])
        scores = [
            score for found in self._found[: self._held_out] for score in found.scores[found.labels == label]
        ]
        return float(
            max(np.sort(scores)[::-1][round(_BOXES_PER_SAMPLE * views * (samples + 1)) :], default=0)
        )

    def platt(self, label: int, prior: Platt | None, *, is_guess: bool, views: float) -> Platt:
        """`is_guess` if the class's labels come from a cluster, with so many `views` of each track.

        Several views mean video, in which an animal is in more frames than give samples of it.
        """
        slope, offset = fit_platt(rank(self._found, self._truths, label), prior or _TYPICAL)
        threshold = max(_LOWEST_THRESHOLD, self._flooding_score(label, views) if is_guess else 0)
        return Platt(
            slope, min(offset + _UNLABELLED * is_guess, float(log_odds(_SHOWN) - slope * log_odds(threshold)))
        )
