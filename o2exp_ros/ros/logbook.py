"""What `sample_buffer` writes into the mission, from the detector's and the vehicle's topics."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
from o2exp_ros.geometry.camera import Camera
from o2exp_ros.geometry.vehicle import DepthGate, History
from o2exp_ros.mission.sightings import Sighted
from o2exp_ros.mission.spans import Spans
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.ros import conversions
from o2exp_ros.ros.graph_node import NEWEST, OK, QUEUED, GraphNode
from o2exp_ros.ros.subscriptions import inbox, waiting

STORAGE_ERRORS = (OSError, sqlite3.OperationalError)
_RECENT_STATES = 300
_NOTING_S = 0.5  # a laptop's disk cannot commit every frame
_UNNOTED = QoSProfile(depth=300)


class Logbook:
    def __init__(self, node: GraphNode, mission: MissionWriter) -> None:
        self.classes = mission.classes()  # by which detections are read
        self._node, self._mission, self._camera = node, mission, Camera(node.settings.camera)
        self._history, self._gate = History(most=_RECENT_STATES), DepthGate()
        self._counted, self._sampled, self._portrayed = Spans(), Spans(), Spans()
        self._size_wh: Any = (math.nan, math.nan)
        self._previous_ns = 0
        self._camera_infos = inbox(node, CameraInfo, "camera_info", NEWEST)
        self._detections = inbox(node, Detection2DArray, "detections", _UNNOTED)
        node.create_subscription(msg.VehicleState, "vehicle_state", self._on_state, QUEUED)
        node.create_subscription(msg.Keyframe, "keyframes", self._on_keyframe, QUEUED)
        node.create_subscription(msg.Keyframe, "portraits", self._on_portraits, QUEUED)
        node.every(_NOTING_S, self.flush)

    def _on_state(self, message: msg.VehicleState) -> None:
        stamp_ns = self._node.own_time(message.header.stamp)
        if self._history.stamps and stamp_ns <= self._history.stamps[-1]:
            self.flush()  # a replay has begun again, and its last frames need the states that this replaces
        self._history.add(stamp_ns, conversions.read_state(message))

    def _reason_to_skip(self, stamp_ns: int, seen: Spans) -> str:
        least = self._node.settings.sample.least_depth
        if self._gate.is_shut(stamp_ns, self._history.at(stamp_ns).depth, least):
            return f"sampling and counting wait until the vehicle is {least:g} m deep"
        if self._node.on_sim_time and not seen.is_new(stamp_ns):
            return "these frames have been played before, and are not sampled or counted again"
        return ""

    def _on_keyframe(self, message: msg.Keyframe) -> None:
        settings = self._mission.settings = self._node.settings.sample
        stamp_ns = self._node.own_time(message.image.header.stamp)
        if not (self._reason_to_skip(stamp_ns, self._sampled) or settings.paused):
            with self._storing("samples"):
                self._mission.add_keyframe(conversions.read_keyframe(message))

    def _on_portraits(self, message: msg.Keyframe) -> None:
        if not self._reason_to_skip(self._node.own_time(message.image.header.stamp), self._portrayed):
            with self._storing("sightings"):
                self._mission.add_portraits(conversions.read_keyframe(message))

    def _unnoted(self) -> Iterator[Sighted]:
        for message, waited_ns in waiting(self._detections):
            stamp_ns = self._node.own_time(message.header.stamp, waited_ns)
            reason = self._node.values["skipping"] = self._reason_to_skip(stamp_ns, self._counted)
            self._node.report(OK, reason, "skipping")
            if not reason:
                found = conversions.read_detections(message, self.classes)
                yield Sighted(stamp_ns, found, self._size_wh, self._history.at(stamp_ns), self._previous_ns)
            self._previous_ns = stamp_ns

    def flush(self) -> None:
        for info, _ in waiting(self._camera_infos):
            self._size_wh = info.width, info.height
        if frames := list(self._unnoted()):
            with self._storing("sightings"):
                self._mission.note_frames(frames, self._camera)

    @contextmanager
    def _storing(self, what: str) -> Iterator[None]:
        try:
            yield
            self._node.report_storing(what, "")
        except STORAGE_ERRORS as error:
            self._node.report_storing(what, getattr(error, "strerror", None) or str(error))
