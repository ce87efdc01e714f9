from collections import defaultdict

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.perception.motion import Motion, MotionEstimator, thumbnail
from o2exp_ros.perception.tracking import Tracker
from o2exp_ros.structures.detections import Detections
from support.scenes import views

STILL, CUT = Motion(np.eye(2, 3)), Motion(None)


def found(xyxy):
    xyxy = np.array(xyxy, np.float32).reshape(-1, 4)
    return Detections.untracked(xyxy, np.ones(len(xyxy)), np.zeros(len(xyxy), int))


@given(st.permutations(range(5)), st.floats(-300, 300), st.floats(-300, 300))
def test_tracks_follow_any_shift_of_the_camera(order, dx, dy):
    boxes, tracker = np.array([[60 * n, 0, 60 * n + 30, 30] for n in range(5)]), Tracker(first_track=7)
    assert tracker.track(found(boxes), CUT).tracks.tolist() == [7, 8, 9, 10, 11]
    moved = tracker.track(found(boxes[order] + [dx, dy, dx, dy]), Motion(np.array([[1, 0, dx], [0, 1, dy]])))
    assert moved.tracks.tolist() == [7 + n for n in order]


def test_a_track_survives_a_missed_frame_but_not_a_cut():
    tracker, box = Tracker(first_track=1), found([0, 0, 9, 9])
    frames = [(box, CUT), (found([]), STILL), (box, STILL), (box, CUT)]
    assert [tracker.track(*frame).tracks.tolist() for frame in frames] == [[1], [], [1], [2]]


def test_unrelated_stills_are_a_cut_even_after_a_pan():
    motion, shown = (
        MotionEstimator(),
        [*views(("scallop",), 5, 1), *(views(("scallop",), 1, seed)[0] for seed in (2, 3))],
    )
    assert [motion(thumbnail(view.bgr), 1, 640).affine is None for view in shown] == [
        True,
        *[False] * 4,
        True,
        True,
    ]


@given(st.integers(-300, 300), st.floats(0.3, 1.2))
def test_a_jump_is_followed_in_any_light(shift, gain):
    ground, motion = views(("scallop",), 1, 1)[0].bgr, MotionEstimator()
    wide = cv2.resize(ground, None, fx=2, fy=1)
    motion(thumbnail(wide[:, 320:960]), 1, 640)
    moved = cv2.convertScaleAbs(wide[:, 320 + shift : 960 + shift], alpha=gain)
    assert motion(thumbnail(moved), 1, 640).affine @ [320, 180, 1] == pytest.approx([320 - shift, 180], abs=3)


def test_each_simulated_animal_is_one_track():
    tracker, motion, tracks = Tracker(first_track=0), MotionEstimator(), defaultdict(set)
    for view in views(("scallop", "echinus"), 20, seed=3, step_s=0.7):
        whole, small = view.visible == 1, thumbnail(view.bgr)
        tracked = tracker.track(found(view.xyxy[whole]), motion(small, 0.7, 640))
        for animal, track in zip(view.ids[whole], tracked.tracks, strict=True):
            tracks[animal].add(track)
    assert len(set.union(*tracks.values())) == sum(map(len, tracks.values())) == len(tracks) > 10


@given(st.integers(0, 120), st.sampled_from([1, 8, 32]))
def test_a_lost_track_waits_for_fifteen_frames_and_for_two_seconds(missed, fps):
    tracker, box = Tracker(first_track=1), found([0, 0, 9, 9])
    for frame in (box, *[found([])] * missed):
        tracker.track(frame, STILL, 1 / fps)
    assert (tracker.track(box, STILL, 1 / fps).tracks[0] == 1) == (missed <= max(15, 2 * fps))
