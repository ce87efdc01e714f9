from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.sources.clock import on_steady_clock
from o2exp_ros.structures.frame import Frame

SECOND, START, STEP = 10**9, 10**18, 10**8
HOURS = st.sampled_from([3 * 3600 * SECOND, -3 * 3600 * SECOND, -START + 1, 4 * SECOND, -4 * SECOND])


def restamped(stamps, received=None):
    pairs = zip(stamps, received or [0] * len(stamps), strict=True)
    return [f.stamp_ns for f in on_steady_clock(Frame(np.empty(0), s, "", received_ns=r) for s, r in pairs)]


@given(st.lists(st.integers(0, 5 * SECOND) | st.integers(0, 10**14)))
def test_stamps_always_rise(stamps):
    assert all(a < b for a, b in pairwise(restamped(stamps)))


@given(st.sets(st.integers(0, 5 * SECOND)), st.integers(0, 10**13))
def test_good_stamps_are_kept_and_so_is_a_pause(stamps, pause):
    stamps = [*sorted(stamps), *(6 * SECOND + pause + n * STEP for n in range(3))]
    assert restamped(stamps, stamps)[1:] == stamps[1:]


def test_jitter_leaves_no_drift_and_a_reset_does_not_stop_the_clock():
    assert restamped([100, 90, 200]) == [100, 101, 200]
    assert restamped([9 * SECOND, 9 * SECOND + STEP, 0, SECOND]) == [
        9 * SECOND + n * STEP for n in (0, 1, 2, 12)
    ]


@given(st.integers(1, 18), HOURS)
def test_one_stray_stamp_moves_no_time(at, error):
    true = [START + n * STEP for n in range(20)]
    assert restamped([stamp + error * (n == at) for n, stamp in enumerate(true)]) == true


@given(st.integers(2, 39), st.integers(1, 40), HOURS | st.none())
def test_a_second_clock_carries_time_through_a_fault_of_any_length(at, length, error):
    true = [START + n * 3 * STEP for n in range(40)]
    bad = [true[at - 1] if error is None else stamp + error for stamp in true[at : at + length]]
    assert restamped([*true[:at], *bad, *true[at + length :]], true) == true


@given(st.integers(1, 100))
def test_time_goes_on_at_its_pace_after_stamps_have_stood_still(length):
    assert set(np.diff(restamped([START] * length + [START + n * STEP for n in range(1, 9)]))) == {STEP}


@given(st.integers(1, 15), HOURS)
def test_a_camera_whose_clock_is_set_after_its_first_frames_has_the_right_time(length, error):
    true = [START + n * STEP for n in range(30)]
    assert restamped([stamp + error * (n < length) for n, stamp in enumerate(true)], true) == true
    assert restamped([true[0] + 3 * 3600 * SECOND, *true[1:]]) == true
