import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.perception.evidence import Evidence
from o2exp_ros.perception.motion import Motion
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import Detections

PAN, CUT = Motion(np.array([[1.0, 0, 50], [0, 1, 0]])), Motion(None)
series = st.lists(st.floats(0.05, 1), min_size=1, max_size=20)


def followed(scores, motion=PAN, labels=None, seconds=1):
    """The scores of one object that the camera pans over."""
    evidence, boxes = Evidence(), (np.float32([[50 * n, 0, 50 * n + 30, 30]]) for n in range(len(scores)))
    return [
        evidence(Detections.untracked(xyxy, np.float32([score]), np.array([label])), motion, seconds).scores[
            0
        ]
        for xyxy, score, label in zip(boxes, scores, labels or [0] * len(scores), strict=True)
    ]


@given(series, st.floats(0.001, 100))
def test_a_score_stays_between_the_lowest_and_the_highest_so_far(scores, seconds):
    for n, score in enumerate(followed(scores, seconds=seconds), 1):
        assert min(scores[:n]) - 1e-5 <= score <= max(scores[:n]) + 1e-5


@given(series)
def test_nothing_carries_over_a_cut_or_to_another_class(scores):
    assert followed(scores, CUT) == pytest.approx(scores)
    assert followed(scores, labels=list(range(len(scores)))) == pytest.approx(scores)
    assert followed(scores, labels=[UNKNOWN] * len(scores)) == pytest.approx(scores)


def test_a_clear_view_carries_a_poor_one_but_not_for_ever():
    scores = followed([0.9] + [0.15] * 6)
    assert scores[1] > 0.33 > scores[-1]


def test_an_animal_beside_a_clear_one_gains_nothing():
    evidence, xyxy = Evidence(), np.float32([[0, 0, 30, 30], [10, 0, 40, 30]])
    evidence(Detections.labelled(xyxy[:1], 0), CUT, 1)
    both = Detections.untracked(xyxy, np.float32([0.8, 0.1]), np.zeros(2, int))
    assert evidence(both, Motion(np.eye(3)[:2]), 1).scores[1] == pytest.approx(0.1)
