"""ROS image messages as BGR arrays. Both rclpy's and rosbags' messages will do."""

from typing import Any

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.images import check_size, decode_image

_ENCODINGS = {  # channels, and OpenCV's conversion
    "bgr8": (3, None),
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "mono8": (1, cv2.COLOR_GRAY2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
}


def image_to_bgr(message: Any) -> np.ndarray:
    """A `sensor_msgs/Image` as (H, W, 3) uint8 that shares no memory with the message."""
    if message.encoding not in _ENCODINGS:
        raise InputError(f"image encoding {message.encoding!r} is not one of {', '.join(_ENCODINGS)}")
    channels, conversion = _ENCODINGS[message.encoding]
    height, width, step = int(message.height), int(message.width), int(message.step)
    check_size((width, height), "image")
    data = np.frombuffer(message.data, np.uint8)
    if height * width == 0 or step < width * channels or data.size < height * step:
        raise InputError(
            f"image of {width}x{height} {message.encoding} does not fit step {step} and {data.size} bytes"
        )
    rows = data[: height * step].reshape(height, step)
    pixels = rows[:, : width * channels].reshape(height, width, channels)
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def compressed_to_bgr(message: Any) -> np.ndarray:
    """A JPEG or PNG `sensor_msgs/CompressedImage` as (H, W, 3) uint8."""
    return decode_image(bytes(message.data), f"compressed image of format {message.format!r}")


def camera_info_topic(image_topic: str) -> str:
    """The one that describes these images, by image_transport's convention."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
