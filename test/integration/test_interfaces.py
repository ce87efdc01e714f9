"""The built messages: all are present, and vision_msgs matches the real package on the wire."""

import importlib
import json

import pytest
from ament_index_python import get_package_share_path
from rclpy.serialization import deserialize_message, serialize_message
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from support import ROOT

INTERFACES = sorted([*ROOT.glob("msg/*.msg"), *ROOT.glob("srv/*.srv")])
VISION_MSGS_4_1_1_HASH = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"


def round_trip(message):
    return deserialize_message(serialize_message(message), type(message))


def test_detections_have_the_type_hash_of_the_real_package():
    description = json.loads(
        (get_package_share_path("vision_msgs") / "msg/Detection2DArray.json").read_text()
    )
    hashes = {entry["type_name"]: entry["hash_string"] for entry in description["type_hashes"]}
    assert hashes["vision_msgs/msg/Detection2DArray"] == VISION_MSGS_4_1_1_HASH


def test_detections_survive_serialisation():
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id = "echinus"
    result.hypothesis.score = 0.75
    detection = Detection2D(id="7", results=[result])
    detection.bbox.center.position.x = 320.5
    detection.bbox.size_y = 48.0
    message = Detection2DArray(detections=[detection])
    message.header.frame_id = "camera"
    message.header.stamp.sec = 12

    assert round_trip(message) == message


@pytest.mark.parametrize("path", INTERFACES, ids=lambda path: path.name)
def test_every_interface_is_built(path):
    interface = getattr(importlib.import_module(f"o2exp_ros.{path.parent.name}"), path.stem)
    parts = [interface.Request, interface.Response] if path.suffix == ".srv" else [interface]
    for part in parts:
        assert round_trip(part()) == part()
