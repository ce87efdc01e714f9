import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.perception.best_view import BestViewSelector, CropBudget, crop_windows, cut_crops
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import size_of
from support.missions import observation

SIZE_WH = (640, 360)


@given(st.lists(st.tuples(st.floats(0.3, 1), st.booleans()), min_size=1))
def test_the_last_view_taken_is_nearly_the_best(sightings):
    selector, taken = BestViewSelector(), []
    for second, (score, whole) in enumerate(sightings):
        found = Detections(
            np.float32([[50 * whole, 50, 90, 90]]), np.float32([score]), np.array([0]), np.array([1])
        )
        taken += selector.select(found, SIZE_WH, second * 10**9)[1].tolist()
    assert taken == sorted(taken)
    assert taken[-1] > max(score + whole for score, whole in sightings) - 0.051


@given(st.integers(0, 630), st.integers(0, 350), st.integers(3, 700), st.integers(3, 700))
def test_a_crop_holds_its_box_at_the_sources_resolution(x, y, width, height):
    xyxy = np.float32([[x, y, min(x + width, 640), min(y + height, 360)]])
    (window,) = windows = crop_windows(xyxy, SIZE_WH)
    assert (window[:2] <= xyxy[0, :2]).all() and (window[2:] >= xyxy[0, 2:]).all()
    for shape in ((360, 640, 3), (90, 160, 3)):
        (jpeg,) = cut_crops(np.zeros(shape, np.uint8), SIZE_WH, windows, 80)
        assert size_of(decode_image(jpeg, "crop")) == tuple(window[2:] - window[:2])


@pytest.mark.parametrize(("kilobytes", "is_coarser"), [(25, False), (250, True)])
def test_two_hours_of_crops_keep_within_their_budget(kilobytes, is_coarser):
    budget, total = CropBudget(), 0
    for second in range(7200):
        crop = bytes(round(1000 * kilobytes * budget.quality / 80))
        total += len(budget.with_crops(observation(second, {second: 0}), (crop,)).crops[0])
    assert (total < 360e6, budget.quality < 80) == (True, is_coarser)
