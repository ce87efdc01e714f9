"""What `sample_buffer` writes into the mission, from the detector's and the vehicle's topics."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
from o2exp_ros.camera import Camera
from o2exp_ros.mission.sightings import Sighted
from o2exp_ros.mission.spans import Spans
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.nodes import messages
from o2exp_ros.nodes.base import NEWEST, OK, QUEUED, GraphNode
from o2exp_ros.vehicle import DepthGate, History

STORAGE_ERRORS = (OSError, sqlite3.OperationalError)
_RECENT_STATES = 300
_NOTING_S = 0.5  # a laptop's disk cannot commit every frame


class Logbook:
    def __init__(self, node: GraphNode, mission: MissionWriter) -> None:
        self.classes = mission.classes()  # by which detections are read
        self._node, self._mission, self._camera = node, mission, Camera(node.settings.camera)
        self._history, self._gate = History(most=_RECENT_STATES), DepthGate()
        self._counted, self._sampled, self._portrayed = Spans(), Spans(), Spans()
        self._unnoted: list[Sighted] = []
        self._camera_info, self._previous_ns = b"", 0
        node.create_subscription(CameraInfo, "camera_info", self._on_camera_info, NEWEST, raw=True)
        node.create_subscription(msg.VehicleState, "vehicle_state", self._on_state, QUEUED)
        node.create_subscription(Detection2DArray, "detections", self._on_detections, QUEUED)
        node.create_subscription(msg.Keyframe, "keyframes", self._on_keyframe, QUEUED)
        node.create_subscription(msg.Keyframe, "portraits", self._on_portraits, QUEUED)
        node.every(_NOTING_S, self.flush)

    def _on_camera_info(self, cdr: bytes) -> None:
        self._camera_info = cdr

    def _on_state(self, message: msg.VehicleState) -> None:
        self._history.add(self._node.own_time(message.header.stamp), messages.read_state(message))

    def _reason_to_skip(self, stamp: Time, seen: Spans) -> str:
        stamp_ns, least = self._node.own_time(stamp), self._node.settings.sample.least_depth
        if self._gate.is_shut(stamp_ns, self._history.at(stamp_ns).depth, least):
            return f"sampling and counting wait until the vehicle is {least:g} m deep"
        if self._node.on_sim_time and not seen.is_new(stamp_ns):
            return "these frames have been played before, and are not sampled or counted again"
        return ""

    def _on_keyframe(self, message: msg.Keyframe) -> None:
        settings = self._mission.settings = self._node.settings.sample
        if not (self._reason_to_skip(message.image.header.stamp, self._sampled) or settings.paused):
            with self._storing("samples"):
                self._mission.add_keyframe(messages.read_keyframe(message))

    def _on_portraits(self, message: msg.Keyframe) -> None:
        if not self._reason_to_skip(message.image.header.stamp, self._portrayed):
            with self._storing("sightings"):
                self._mission.add_portraits(messages.read_keyframe(message))

    def _on_detections(self, message: Detection2DArray) -> None:
        stamp_ns, reason = (
            self._node.own_time(message.header.stamp),
            self._reason_to_skip(message.header.stamp, self._counted),
        )
        self._node.report(OK, reason, "skipping")
        self._node.values["skipping"] = reason
        if not reason:
            found = messages.read_detections(message, self.classes)
            self._unnoted.append(
                Sighted(stamp_ns, found, (0, 0), self._history.at(stamp_ns), self._previous_ns)
            )
        self._previous_ns = stamp_ns

    def flush(self) -> None:
        frames, self._unnoted = self._unnoted, []
        if frames:
            info = deserialize_message(self._camera_info, CameraInfo) if self._camera_info else None
            size_wh: Any = (info.width, info.height) if info else (math.nan, math.nan)
            with self._storing("sightings"):
                self._mission.note_frames([replace(frame, size_wh=size_wh) for frame in frames], self._camera)

    @contextmanager
    def _storing(self, what: str) -> Iterator[None]:
        try:
            yield
            self._node.report_storing(what, "")
        except STORAGE_ERRORS as error:
            self._node.report_storing(what, getattr(error, "strerror", None) or str(error))
