"""The camera, and places on the seabed."""

import math
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import CameraSettings
from o2exp_ros.geometry.camera import Camera, read_calibration
from o2exp_ros.geometry.projection import places, quaternion, rotation
from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.sim import autopilot
from support.scenes import views, write_folder, write_tlog

AHEAD = np.array([[0.0, 0, 1]])
NORTHWARD = VehicleState(10, 2, 0, 0, math.pi / 2, 100, 200, 0, 0, -math.pi / 4)
CALIBRATION = """image_width: 1920
image_height: 1080
camera_matrix: {rows: 3, cols: 3, data: [1200, 0, 950, 0, 1210, 530, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0.02, 1e-3, 0, 0]}
"""
angles = st.floats(-3, 3)


@given(angles, angles, angles)
def test_rotations_are_ross(roll, pitch, yaw):
    expected = Rotation.from_euler("xyz", (roll, pitch, yaw)).as_matrix()
    assert rotation(roll, pitch, yaw) == pytest.approx(expected)
    assert Rotation.from_quat(quaternion(roll, pitch, yaw)).as_matrix() == pytest.approx(expected)


def test_a_place_worked_by_hand():
    assert places(NORTHWARD, AHEAD, 0.2)[0] == pytest.approx([100, 202.2, 12, 2.2 / 110_574, 0], rel=1e-5)
    to_the_right = places(NORTHWARD, np.array([[1.0, 0, 1]]), 0)[0]
    assert to_the_right[[0, 1, 4]] == pytest.approx([100 + 8**0.5, 202, 8**0.5 / 111_319], rel=1e-5)


@pytest.mark.parametrize(
    "change", [{"tilt": 0}, {"tilt": 0.5}, {"altitude": 40}, {"altitude": math.nan}, {"tilt": math.nan}]
)
def test_there_is_no_place_out_of_sight_or_without_an_altitude(change):
    assert np.isnan(places(NORTHWARD._replace(**change), AHEAD, 0.2)).all()


def test_a_calibration_undoes_the_lens_at_any_size(tmp_path):
    (tmp_path / "c.yaml").write_bytes(CALIBRATION.replace("\n", "\r\n").encode("utf-8-sig"))
    lens = read_calibration(tmp_path / "c.yaml")
    camera, rays = Camera(CameraSettings(), lens), np.array([[0.5, -0.3, 1]])
    xy = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), lens.matrix, lens.distortion)[0][:, 0]
    assert camera.rays(0.3 * xy, (576, 324)) == pytest.approx(rays, abs=1e-3)
    assert camera.rays(np.array([[640.0, 240]]), (640, 480))[0] == pytest.approx(
        [math.tan(math.radians(40)), 0, 1]
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("camera_matrix", "k", "no camera_matrix"),
        ("1200", "0", "not calibrated"),
        ("plumb_bob", "equidistant", "5 coeff"),
        ("950", "x", "not a ROS"),
    ],
)
def test_a_bad_calibration_is_named(tmp_path, old, new, cause):
    (tmp_path / "c.yaml").write_text(CALIBRATION.replace(old, new))
    with pytest.raises(InputError, match=f"c.yaml: .*{cause}"):
        read_calibration(tmp_path / "c.yaml")


def test_explore_places_the_simulated_animals_and_leaves_out_the_deck(o2exp, tmp_path):
    shown, truth = views(("echinus", "starfish"), 24, 2, step_s=0.5), {}
    for n, view in enumerate(shown):
        whole = view.visible == 1
        truth |= zip(
            view.ids[whole], autopilot.ground(n / 2, view.xyxy[whole].reshape(-1, 2, 2).mean(1)), strict=True
        )
    folder, tlog = (
        write_folder(tmp_path / "dive", [v.bgr for v in shown]),
        write_tlog(tmp_path / "t.tlog", 12, deck_s=3),
    )
    options = ("--fps", 2, "--tlog", tlog, "--start-time", "log")
    assert o2exp("explore", folder, "--mission", tmp_path / "m", *options)[0] == 0
    with closing(sqlite3.connect(tmp_path / "m" / "mission.sqlite")) as db:
        assert db.execute("SELECT min(depth) > 11 FROM frames").fetchone() == (1,)
        columns = "seabed_east, seabed_north, seabed_depth, seabed_latitude, seabed_longitude"
        query = f"SELECT {columns} FROM tracks WHERE id IN (SELECT track FROM evidence) AND merit > 3"
        placed = np.array(db.execute(query).fetchall())
    assert len(placed) >= 10
    assert np.linalg.norm(placed[:, None, :2] - list(truth.values()), axis=2).min(1).max() < 0.15
    assert placed[:, 2] == pytest.approx(autopilot.DEPTH_M + autopilot.ALTITUDE_M, abs=0.15)
    from_degrees = (placed[:, :2:-1] - [autopilot.LONGITUDE, autopilot.LATITUDE]) * [86_750, 111_015]
    assert from_degrees == pytest.approx(placed[:, :2], abs=0.02)
