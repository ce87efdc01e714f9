"""`camera_ingest`: any source in, `image_raw` and `camera_info` at the detector's size out."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from o2exp_ros.errors import InputError
from o2exp_ros.frame import fit
from o2exp_ros.nodes.base import NEWEST, OK, RECENT, WARN, GraphNode, run_node
from o2exp_ros.nodes.messages import image_message, nanoseconds, stamp_of
from o2exp_ros.nodes.names import DEFAULT_SOURCE, TOPIC_PREFIX, is_stream
from o2exp_ros.settings import ModelSettings
from o2exp_ros.sources.recording import Recording, open_recording
from o2exp_ros.sources.ros_image import compressed_to_bgr, image_to_bgr
from o2exp_ros.sources.stream import check_stream_url, stream_frames

_SILENCE_S = 5.0
_LONGEST_PAUSE_S = 10.0
_READERS = {
    "sensor_msgs/msg/Image": (Image, image_to_bgr),
    "sensor_msgs/msg/CompressedImage": (CompressedImage, compressed_to_bgr),
}


class CameraIngest(GraphNode):
    def __init__(self) -> None:
        super().__init__("camera_ingest")
        self._source = str(
            self.parameter("source", DEFAULT_SOURCE, "udp://, rtsp://, topic:NAME or a recording")
        )
        self._size = self.parameter("size", ModelSettings.input_size, "Longer side of image_raw, in pixels")
        self._frame_id = self.parameter("frame_id", "camera", "Frame of images that come without one")
        fps = self.parameter("fps", 1.0, "Rate at which a folder of images is played")
        topic = self.parameter("topic", "", "The image topic to play from a bag that has several")
        self._images = self.create_publisher(Image, "image_raw", RECENT)
        self._infos = self.create_publisher(CameraInfo, "camera_info", RECENT)
        self._last_frame = time.monotonic()
        self._camera = None

        if self._source.startswith(TOPIC_PREFIX):
            self.every(0.5, self._follow_topic)
        elif is_stream(self._source):
            check_stream_url(self._source)
            self.in_background(self._receive)
        else:
            recording = open_recording(Path(self._source), fps=fps, topic=topic or None)
            self.in_background(lambda: self._play(recording))
            return
        self.every(1.0, self._watch)

    def _publish(self, bgr: np.ndarray, header: Header | None = None) -> None:
        header = header or Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame_id)
        small = fit(bgr, self._size)
        self._images.publish(image_message(small, header))
        # A camera matrix of zeros is ROS's way to say "not calibrated".
        self._infos.publish(CameraInfo(header=header, height=small.shape[0], width=small.shape[1]))
        self._last_frame = time.monotonic()
        self.report(OK, "receiving video")

    def _watch(self) -> None:
        if time.monotonic() - self._last_frame > _SILENCE_S:
            hint = "; in BlueOS, add this port as an endpoint of the video stream" * self._source.startswith(
                "udp"
            )
            self.report(WARN, f"no video from {self._source.rpartition('@')[2]}{hint}")

    def _receive(self) -> None:
        for frame in stream_frames(self._source, self.stopping, self._size):
            age_ns = time.time_ns() - frame.stamp_ns
            arrival = stamp_of(max(0, self.get_clock().now().nanoseconds - age_ns))
            self._publish(frame.bgr, Header(stamp=arrival, frame_id=self._frame_id))

    def _play(self, recording: Recording) -> None:
        """At the recording's own rate, once the detector is ready for its first frame."""
        while not self.count_publishers("detections"):
            time.sleep(0.1)
        due, last_ns = time.monotonic(), None
        for frame in recording:
            due += 0 if last_ns is None else min((frame.stamp_ns - last_ns) / 1e9, _LONGEST_PAUSE_S)
            last_ns = frame.stamp_ns
            if self.stopping.wait(due - time.monotonic()):
                return
            self._publish(frame.bgr)
        self.report(OK, f"{self._source} has ended; updates go on until Ctrl-C")

    def _follow_topic(self) -> None:
        """Subscribe once the camera is there, with its type and its reliability."""
        topic = self.resolve_topic_name(self._source.removeprefix(TOPIC_PREFIX))
        if self._camera is not None or not (publishers := self.get_publishers_info_by_topic(topic)):
            return
        if topic == self._images.topic_name or publishers[0].topic_type not in _READERS:
            raise InputError(f"{topic}: not a camera's Image or CompressedImage topic")
        kind, to_bgr = _READERS[publishers[0].topic_type]
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
        qos = NEWEST if reliable else QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)

        def forward(message: Any) -> None:
            try:
                self._publish(to_bgr(message), message.header if nanoseconds(message.header.stamp) else None)
            except InputError as error:
                self.report(WARN, f"{topic}: {error}")

        self._camera = self.create_subscription(kind, topic, forward, qos)


def main() -> None:
    run_node(CameraIngest)


if __name__ == "__main__":
    main()
