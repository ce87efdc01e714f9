"""`recorder`: writes the dive's topics to a rosbag2 in the mission."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.archive import BAGS, check_room
from o2exp_ros.mission.bag_writer import BagWriter
from o2exp_ros.ros import standard_topics
from o2exp_ros.ros.conversions import jpeg_message
from o2exp_ros.ros.graph_node import LATCHED, OK, PICTURES, QUEUED, GraphNode, run_node
from o2exp_ros.sources.files import dated_name
from o2exp_ros.sources.ros_image import image_to_bgr

_LATCHED = {"classes": msg.ClassList, "update_status": msg.UpdateStatus}
_TOPICS = standard_topics.TOPICS | {
    "camera_info": CameraInfo,
    "detections": Detection2DArray,
    "vehicle_state": msg.VehicleState,
    "/diagnostics": DiagnosticArray,
}
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 92]  # raw frames would be 60 GB an hour


class Recorder(GraphNode):
    def __init__(self) -> None:
        super().__init__("recorder")
        self._mission = Path(str(self.parameter("mission", ".", "The mission folder, which gets the bags")))
        self._bag: BagWriter | None = None
        self._tend()
        self.every(1.0, self._tend)
        self._pictures = self.resolve_topic_name("image_raw/compressed")
        self.create_subscription(Image, "image_raw", self._on_image, PICTURES)
        for name, kind in (_TOPICS | _LATCHED).items():
            write = partial(self._write, self.resolve_topic_name(name), kind)
            self.create_subscription(kind, name, write, LATCHED if name in _LATCHED else QUEUED, raw=True)

    def _tend(self) -> None:
        try:
            check_room(self._mission, max(self.settings.keep.reserve, 0.01))
            if self._bag is None:
                self._bag = BagWriter(path := self._mission / BAGS / dated_name(time.time_ns()))
                self.report(OK, f"recording {path}")
                self.report_storing("the bag", "")
        except OSError as error:
            self._stop(f"{self._mission / BAGS}: {error.strerror or error}")

    def _on_image(self, image: Image) -> None:
        with suppress(InputError):  # the detector reports it
            message = jpeg_message(cv2.imencode(".jpg", image_to_bgr(image), _JPEG)[1].tobytes())
            message.header = image.header
            self._write(self._pictures, CompressedImage, serialize_message(message))

    def _write(self, topic: str, kind: Any, cdr: bytes) -> None:
        # Simulated time is zero until the first /clock.
        if self._bag and (now_ns := self.get_clock().now().nanoseconds):
            try:
                self._bag.write(topic, kind, now_ns, cdr, latched=kind in _LATCHED.values())
            except OSError as error:
                self._stop(f"{self._mission / BAGS}: {error.strerror or error}")

    def _stop(self, trouble: str) -> None:
        bag, self._bag = self._bag, None
        if bag:
            with suppress(OSError):
                bag.close()
        self.report_storing("the bag", trouble)

    def destroy_node(self) -> None:
        self._stop("")
        super().destroy_node()


def main() -> None:
    run_node(Recorder)


if __name__ == "__main__":
    main()
