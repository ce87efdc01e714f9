"""The gripper and overlay text are not sampled."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import SampleSettings, Settings
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.mask import Mask
from o2exp_ros.perception.pipeline import FramePipeline
from o2exp_ros.structures.detections import box_iou
from support.missions import observation
from support.scenes import views

GRIPPER = np.array([[280, 250, 350, 330]]) * 0.9  # in the detector's pixels


def with_fixtures(bgr, number):
    jaws = [[280, 330], [285, 250], [305, 250], [315, 295], [325, 250], [345, 250], [350, 330]]
    bgr = cv2.fillPoly(bgr.copy(), [np.array(jaws)], (30, 110, 220))
    for line in range(3):
        cv2.putText(
            bgr, f"Depth 12.{number % 10} m  Heading 030", (20, 30 + 25 * line), 0, 0.6, (255, 255, 255), 2
        )
    return bgr


def watch(pictures, **settings):
    """For each frame: whether the gripper was detected, whether it was sampled, and how many others were."""
    detector = Detector.load(None, Settings(sample=SampleSettings(interval=0, **settings)))
    pipeline, rows = FramePipeline(detector, first_track=1), []
    for number, bgr in enumerate(pictures):
        seen = pipeline(observation(number, {}, fps=10).frame, with_fixtures(bgr, number))
        found, samples = seen.found.rescaled((10, 10), (9, 9)), seen.keyframe and seen.keyframe.samples
        sampled = samples.xyxy[samples.is_waiting] if samples else np.zeros((0, 4))
        is_gripper = box_iou(sampled, GRIPPER)[:, 0] > 0.5
        rows.append(((box_iou(found.xyxy, GRIPPER) > 0.5).any(), is_gripper.any(), (~is_gripper).sum()))
    return np.array(rows).T


def test_what_stays_while_the_scene_moves_is_not_sampled_even_in_a_later_hover():
    flight = [view.bgr for view in views(("scallop",), 24, 3, step_s=0.2)]
    rng = np.random.default_rng(0)
    hover = [cv2.add(flight[-1], int(rng.integers(12))) for _ in range(10)]
    detected, sampled, others = watch(flight + hover)
    assert detected[:24].mean() > 0.7 and detected[24:].mean() > 0.5
    assert not sampled[4:].any()
    assert others[4:24].mean() > 2 and others[24:].sum() > 5


def test_a_mask_hides_it_from_the_first_frame(tmp_path):
    cv2.imwrite(
        str(tmp_path / "mask.png"),
        cv2.rectangle(np.full((1080, 1920), 255, np.uint8), (800, 720), (1100, 1080), 0, -1),
    )
    pictures = [view.bgr for view in views(("scallop",), 3, 3)]
    assert watch(pictures)[1, 0]
    detected, _, others = watch(pictures, mask=str(tmp_path / "mask.png"))
    assert not detected.any() and others.all()


@given(st.integers(0, 90), st.integers(10, 100))
def test_a_box_is_hidden_when_most_of_it_is_black(tmp_path_factory, left, width):
    path = tmp_path_factory.getbasetemp() / "left_half.png"
    cv2.imwrite(str(path), np.uint8([[0] * 50 + [255] * 50] * 4))
    right = min(left + width, 100)
    if abs(left + right - 100) > 2:
        assert Mask(path).hides(np.array([[left, 5, right, 30.0]]), (100, 40))[0] == (left + right < 100)


@pytest.mark.parametrize("shade", [0, 255])
def test_a_mask_of_all_or_nothing_is_a_mistake(tmp_path, shade):
    cv2.imwrite(str(tmp_path / "mask.png"), np.full((9, 9), shade, np.uint8))
    with pytest.raises(InputError, match=r"mask\.png: a mask needs black"):
        Mask(tmp_path / "mask.png")
