import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.sources.recording import spread_frames
from o2exp_ros.structures.frame import Frame, fit, fitted_size_wh


@given(st.integers(1, 700), st.integers(1, 700), st.integers(1, 200))
def test_a_fitted_picture_has_the_fitted_size_and_its_colour(height, width, long_side):
    fitted = fit(np.full((height, width, 3), (9, 99, 199), np.uint8), long_side)
    assert fitted.shape[1::-1] == fitted_size_wh((width, height), long_side)
    assert (fitted == (9, 99, 199)).all()


def test_fine_stripes_do_not_alias():
    stripes = np.tile(np.uint8([0, 255])[None, :, None], (1080, 960, 3))
    assert np.ptp(fit(stripes, 576)) <= 1


@given(st.integers(1, 500), st.integers(2, 20))
def test_spread_frames_come_from_the_whole_recording(length, count):
    chosen = spread_frames((Frame(np.array(n), 0, "") for n in range(length)), count, int)
    assert len(set(chosen)) == len(chosen) == min(length, count)
    assert np.diff([-1, *chosen, length]).max() <= 3 * length / count + 1
