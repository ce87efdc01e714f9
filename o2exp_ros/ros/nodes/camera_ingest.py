"""`camera_ingest`: any source in, frames at the detector's size out."""

import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

import o2exp_ros.msg as msg
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import ModelSettings
from o2exp_ros.geometry.camera import Calibration, configured_calibration
from o2exp_ros.geometry.vehicle import History
from o2exp_ros.mission.archive import VIDEO
from o2exp_ros.mission.video_archive import VideoArchive
from o2exp_ros.ros.camera_topic import CameraTopic
from o2exp_ros.ros.conversions import (
    camera_info_message,
    frame_info_message,
    image_message,
    nanoseconds,
    read_state,
    stamp_of,
)
from o2exp_ros.ros.graph_node import ERROR, OK, PICTURES, QUEUED, WARN, GraphNode, run_node
from o2exp_ros.ros.names import (
    DEFAULT_SOURCE,
    OPTICAL,
    RESTART_DELAY_S,
    TOPIC_PREFIX,
    is_stream,
    video_advice,
)
from o2exp_ros.ros.player import Player
from o2exp_ros.ros.source_crops import CropServer
from o2exp_ros.sources.identity import LiveFrames, described
from o2exp_ros.sources.playback import PlaybackOptions, file_source, open_playback
from o2exp_ros.sources.stream import Link, public_url, stream_frames
from o2exp_ros.structures.frame import Frame, Original, fit, size_of
from o2exp_ros.structures.observation import FrameInfo, SourceKind

_SILENCE_S = 3.0
_RECENT_STATES = 100
_LOSSY = 0.01  # of the packets
_COUNTED_TOGETHER = 300  # packets, at least


class CameraIngest(GraphNode):
    def __init__(self) -> None:
        super().__init__("camera_ingest")
        self._source = str(
            self.parameter("source", DEFAULT_SOURCE, "udp://, rtsp://, topic:NAME or a recording")
        )
        self._size = self.parameter("size", ModelSettings.input_size, "Longer side of image_raw, in pixels")
        self._frame_id = self.parameter(
            "frame_id", self.frame(OPTICAL), "Frame of images that come without one"
        )
        mission = str(self.parameter("mission", "", "The mission folder in which a stream is kept"))
        options = PlaybackOptions(
            fps=self.parameter("fps", 1.0, "Rate at which a folder of images is played"),
            topic=str(self.parameter("topic", "", "The image topic to play from a bag that has several")),
            tlog=str(self.parameter("tlog", "", "The MAVLink log that goes with a recording")),
            start_time=str(self.parameter("start_time", "", "When a recording began, in ISO 8601")),
        )
        loop = self.parameter("loop", False, "Play a recording round and round")
        self._calibration = configured_calibration(self.settings.camera)
        self._images = self.create_publisher(Image, "image_raw", PICTURES)
        self._infos = self.create_publisher(CameraInfo, "camera_info", QUEUED)
        self._frames, self._crops = self.create_publisher(msg.Frame, "frames", PICTURES), CropServer(self)
        self._sent = 0
        self.every(1.0, self._count_frames)
        self._last_frame, self._trouble = time.monotonic(), ""
        self._topic: CameraTopic | None = None
        self._archive: VideoArchive | None = None
        self._link, self._packets = Link(), (0, 0)
        self._history, self._noting = History(most=_RECENT_STATES), threading.Lock()

        if self._source.startswith(TOPIC_PREFIX):
            self._topic = CameraTopic(self, self._source.removeprefix(TOPIC_PREFIX), self._on_topic)
            self.every(0.5, self._topic.follow)
        elif is_stream(self._source):
            if mission and self.settings.keep.video:
                self._archive = VideoArchive(Path(mission) / VIDEO, self.settings.keep.reserve)
                self._link.keep = self._archive.add
        else:
            recording, player = (
                open_playback(Path(self._source), options),
                Player(self, self._frames, self._publish),
            )
            source = file_source(Path(self._source), recording, options)
            frames = partial(described, recording, source, self._calibration)
            self.in_background(lambda: player.play(frames, self._source, loop=loop))
            return
        self._name = public_url(self._source) if is_stream(self._source) else self._source
        self._live = LiveFrames(SourceKind.TOPIC if self._topic else SourceKind.STREAM, self._name)
        self.create_subscription(msg.VehicleState, "vehicle_state", self._on_state, QUEUED)
        self.report(OK, f"listening to {self._name}")
        self.every(1.0, self._watch)
        if self._topic is None:
            self.in_background(self._receive)

    def destroy_node(self) -> None:
        if self._archive:
            self._archive.close()
        super().destroy_node()

    def _count_frames(self) -> None:
        self.state.frames_per_second, self._sent = self._sent, 0

    def _publish(
        self, info: FrameInfo, bgr: np.ndarray, header: Header, original: Original | None = None
    ) -> None:
        header.frame_id = header.frame_id or self._frame_id
        self._crops.hold(info, original or Original(info.size_wh, lambda: bgr))
        image = image_message(small := fit(bgr, self._size), header)
        if self._images.get_subscription_count():
            self._images.publish(image)
        self._sent += 1
        self._frames.publish(msg.Frame(image=image, info=frame_info_message(info)))
        if self._infos.get_subscription_count():
            self._infos.publish(camera_info_message(info.calibration, size_of(small), header))
        if self._calibration:
            unfit = "camera.calibration is for pictures of another shape, so camera.field_of_view is used"
            self.report(WARN, "" if self._calibration.suits(info.size_wh) else unfit, "calibration")

    def _on_state(self, message: msg.VehicleState) -> None:
        with self._noting:
            self._history.add(self.own_time(message.header.stamp), read_state(message))

    def _on_topic(self, bgr: np.ndarray, header: Header, calibration: Calibration | None) -> None:
        now = self.get_clock().now()
        frame = Frame(
            bgr, nanoseconds(header.stamp), "", calibration=calibration, received_ns=now.nanoseconds
        )
        if not frame.stamp_ns:
            header.stamp = now.to_msg()
        self._forward(frame, header)

    def _forward(self, frame: Frame, header: Header) -> None:
        time_ns = self.own_time(header.stamp)
        with self._noting:
            vehicle = self._history.at(time_ns)
        frame = replace(frame, vehicle=vehicle, calibration=self._calibration or frame.calibration)
        size_wh = frame.original.size_wh if frame.original else size_of(frame.bgr)
        has_own_clock = self.on_sim_time and self._topic and frame.stamp_ns
        info = self._live.describe(frame, size_wh, 0 if has_own_clock else time_ns)
        self._publish(info, frame.bgr, header, frame.original)
        self._last_frame = time.monotonic()
        self.report(OK, f"receiving video from {self._name}")

    def _receive(self) -> None:
        while not self.stopping.is_set():
            try:
                for frame in stream_frames(self._source, self.stopping, self._size, self._link):
                    age_ns, self._trouble = time.time_ns() - frame.stamp_ns, ""
                    arrival = stamp_of(max(0, self.get_clock().now().nanoseconds - age_ns))
                    self._forward(frame, Header(stamp=arrival))
            except InputError as error:  # a busy port may come free
                self._trouble = str(error).removeprefix(f"{self._name}: ")
                self.stopping.wait(RESTART_DELAY_S)
                self._trouble = ""

    def _watch(self) -> None:
        kind = msg.Condition.VIDEO_LOST
        if trouble := self._topic.trouble if self._topic else self._trouble:
            self.report(ERROR, f"no video from {self._name}: {trouble}", kind=kind)
        elif time.monotonic() - self._last_frame > _SILENCE_S:
            self.report(WARN, f"no video from {self._name}: {video_advice(self._source)}", kind=kind)
        if self._archive:
            self.report_storing("video", self._archive.trouble)
        packets = self._link.depacketizer.received, self._link.depacketizer.lost
        received, lost = np.subtract(packets, self._packets)
        if received >= _COUNTED_TOGETHER:
            self._packets, self.values["packets lost"] = packets, f"{lost / (received + lost):.1%}"
            lossy = "video packets are being lost: check the tether, or lower the camera's bit rate"
            self.report(WARN, lossy if lost > _LOSSY * received else "", "loss")


def main() -> None:
    run_node(CameraIngest)


if __name__ == "__main__":
    main()
