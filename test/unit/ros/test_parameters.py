"""ROS parameter files."""

import pytest

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import FIELDS, read_settings
from o2exp_ros.ros.names import SECTIONS
from o2exp_ros.ros.parameters import read_parameters


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
    return {node: given for node, given in read_parameters(tmp_path / "p.yaml", "/rov/a").items() if given}


def test_every_setting_of_a_dive_has_a_node():
    prefixes = ("model.", "train.", *(prefix for own in SECTIONS.values() for prefix in own))
    assert all(name.startswith(prefixes) for name in FIELDS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "node", ["/**", "/**/detclust", "detclust", "/rov/a/detclust", "/rov/*/detclust", "rov/a/detclust"]
)
def test_the_ways_to_name_a_node(tmp_path, node, encoding):
    text = f"{node}:\r\n  ros__parameters:\r\n    cluster:\r\n      same_class: 1\r\n"
    assert read(tmp_path, text, encoding) == {"detclust": {"cluster.same_class": 1.0}}


def test_other_vehicles_and_other_packages_share_the_file(tmp_path):
    text = """
/**: {ros__parameters: {robot_name: blue, keep.reserve: 2}}
rov: {a: {detector: {ros__parameters: {sample.mask: masks/a.png, use_sim_time: false}}}}
/rov/b/detector: {ros__parameters: {detect.class_score: 0.9}}
usb_cam: {ros__parameters: {fps: 30, camera.name: front}}"""
    reserve = {"keep.reserve": 2.0}
    mask = {"sample.mask": str(tmp_path / "masks/a.png")}
    assert read(tmp_path, text) == {"camera_ingest": reserve, "recorder": reserve, "detector": mask}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/**: {ros__parameters: {learn: {perod: 5}}}", "did you mean learn.period"),
        ("/**: {ros__parameters: {lern: {period: 5}}}", "did you mean learn.period"),
        ("detector: {ros__parameters: {threshold: 0.5}}", "no setting threshold"),
        ("detector: {ros__parameters: {learn.period: 5}}", "not a parameter of /detector"),
        ("detecter: {ros__parameters: {detect.class_score: 0.5}}", "no node detecter"),
        ("detector: {ros_parameters: {detect.class_score: 0.5}}", "under it ros__parameters"),
        ("detector: {ros__parameters: {detect.class_score: 5}}", "from 0 to 1"),
        ("/rov/b/detector: {ros__parameters: {detect.class_score: 0.5}}", "no setting for a node in /rov/a"),
        ("learn: {period: 5}", "under it ros__parameters"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"p.yaml: .*{cause}"):
        read(tmp_path, text)


def test_a_config_names_its_files_from_its_own_folder(tmp_path):
    (tmp_path / "c.yaml").write_text("sample: {mask: m.png}\ncamera: {calibration: /c.yaml}")
    settings = read_settings(tmp_path / "c.yaml")
    assert (settings.sample.mask, settings.camera.calibration) == (str(tmp_path / "m.png"), "/c.yaml")
