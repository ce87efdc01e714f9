"""Adding up what successive frames say of an object, so that a clear view vouches for a poor one."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from o2exp_ros.perception.motion import Motion, moved_boxes
from o2exp_ros.structures.detections import Detections, box_iou

MIN_SCORE = 0.02  # a weaker box is neither remembered nor lifted
_MIN_IOU = 0.4
# Over _STEP_S or longer: the weight of a higher past score and of a lower one, and what a miss leaves of it.
_HIGHER, _LOWER, _MISSED = 0.6, 0.15, 0.5
_STEP_S, _SHORTEST_STEP = 1 / 3, 0.25


class Evidence:
    """A class's score is a running geometric mean along the object's path, quicker to rise than to fall."""

    def __init__(self) -> None:
        self._past = Detections.labelled(np.zeros((0, 4), np.float32), 0)

    def __call__(self, candidates: Detections, motion: Motion, seconds: float) -> Detections:
        past = self._past[:0]
        if motion.affine is not None:
            past = replace(self._past, xyxy=moved_boxes(self._past.xyxy, motion.affine))
        step = np.clip(seconds / _STEP_S, _SHORTEST_STEP, 1)
        named = np.flatnonzero((candidates.labels >= 0) & (candidates.scores >= MIN_SCORE))
        now, scores = candidates[named], candidates.scores.copy()
        iou = box_iou(now.xyxy, past.xyxy) * (now.labels[:, None] == past.labels)
        worth = iou * (iou >= _MIN_IOU) * now.scores[:, None] * past.scores
        rows, columns = linear_sum_assignment(worth, maximize=True)
        rows, columns = (side[worth[rows, columns] > 0] for side in (rows, columns))
        own, earlier = now.scores[rows], past.scores[columns]
        weight = np.where(earlier > own, _HIGHER, _LOWER) ** step
        scores[named[rows]] = own ** (1 - weight) * earlier**weight
        candidates = replace(candidates, scores=scores)
        missed = past[np.setdiff1d(np.arange(len(past)), columns)]
        missed = replace(missed, scores=missed.scores * (1 if motion.blind else _MISSED**step))
        self._past = Detections.joined([candidates[named], missed[missed.scores >= MIN_SCORE]])
        return candidates
