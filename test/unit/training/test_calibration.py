import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.inference.backend import ClassCandidates
from o2exp_ros.inference.decoding import class_boxes
from o2exp_ros.inference.platt import Platt
from o2exp_ros.training.calibration import fit_platt
from o2exp_ros.training.scoring import Ranking

platts = st.builds(Platt, st.floats(0.6, 3.5), st.floats(-1, 3))
seeds = st.integers(0, 10**6)


@given(platts, seeds)
def test_the_fitted_score_is_the_chance_of_a_hit(true, seed):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(0.02, 0.9, 5000)
    hits = rng.random(len(scores)) < true(scores)
    assert np.abs(fit_platt(Ranking(scores, hits, hits, 0))(scores) - true(scores)).max() < 0.06


@given(platts)
def test_with_no_boxes_the_prior_stands(prior):
    none = np.zeros(0, bool)
    assert fit_platt(Ranking(np.zeros(0), none, none, 0), prior) == pytest.approx(prior)


@given(platts, seeds, st.floats(0.05, 0.95))
def test_a_threshold_applies_to_the_calibrated_score(platt, seed, least):
    raw = np.random.default_rng(seed).uniform(0.01, 1, (20, 2)).astype(np.float32)
    xyxy = np.float32([[20 * n, 0, 20 * n + 10, 10] for n in range(20)])
    found = class_boxes(ClassCandidates(xyxy, raw, xyxy), (10, 400), {}, {1: platt}, least)
    for label, scores in enumerate((raw[:, 0], platt(raw[:, 1]))):
        assert sorted(found.scores[found.labels == label]) == pytest.approx(sorted(scores[scores >= least]))
