"""Following a camera's topic, whatever its type and its reliability."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from o2exp_ros.config.errors import InputError
from o2exp_ros.geometry.camera import Calibration, calibration_of
from o2exp_ros.sources.ros_image import camera_info_topic, compressed_to_bgr, image_to_bgr

_READERS = {
    "sensor_msgs/msg/Image": (Image, image_to_bgr),
    "sensor_msgs/msg/CompressedImage": (CompressedImage, compressed_to_bgr),
}

OnFrame = Callable[[np.ndarray, Header, Calibration | None], None]


class CameraTopic:
    def __init__(self, node: Node, topic: str, on_frame: OnFrame) -> None:
        self.trouble = ""
        self._node, self._topic, self._on_frame = node, node.resolve_topic_name(topic), on_frame
        self._following: tuple[str, bool] | None = None
        self._subscription = None
        self._calibration: Calibration | None = None
        node.create_subscription(
            CameraInfo, camera_info_topic(self._topic), self._on_info, qos_profile_sensor_data
        )

    def _on_info(self, message: CameraInfo) -> None:
        self._calibration = calibration_of(message)

    def follow(self) -> None:
        """Call this now and then: the camera may come late, or come back as another."""
        if not (publishers := self._node.get_publishers_info_by_topic(self._topic)):
            return
        type_name = publishers[-1].topic_type
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
        if type_name not in _READERS:
            self.trouble = f"it is a {type_name}, not an Image or CompressedImage"
        elif (type_name, reliable) != self._following:
            if self._subscription is not None:
                self._node.destroy_subscription(self._subscription)
            kind, self._to_bgr = _READERS[type_name]
            policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            qos = QoSProfile(depth=1, reliability=policy)
            self._subscription = self._node.create_subscription(kind, self._topic, self._forward, qos)
            self._following = type_name, reliable

    def _forward(self, message: Any) -> None:
        try:
            self._on_frame(self._to_bgr(message), message.header, self._calibration)
            self.trouble = ""
        except InputError as error:
            self.trouble = str(error)


def watch_topic(topic: str, on_frame: OnFrame, seconds: float) -> None:
    """Follow a camera for a while, outside any graph."""
    context = rclpy.Context()
    context.init(args=[])
    node, executor = (
        rclpy.create_node("o2exp_check", context=context),
        SingleThreadedExecutor(context=context),
    )
    executor.add_node(node)
    try:
        validate_topic_name(topic)
        camera, end = CameraTopic(node, topic, on_frame), time.monotonic() + seconds
        while time.monotonic() < end:
            camera.follow()
            executor.spin_once(0.1)
    except InvalidTopicNameException as error:
        raise InputError(f"topic:{topic}: not a valid ROS topic name") from error
    finally:
        executor.shutdown()
        node.destroy_node()
        context.shutdown()
    if camera.trouble:
        raise InputError(f"topic:{topic}: {camera.trouble}")
