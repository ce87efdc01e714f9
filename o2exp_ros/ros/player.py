"""Playing a recording into the graph, at its own rate."""

import threading
import time
from collections.abc import Callable, Iterable

import numpy as np
from rclpy.publisher import Publisher
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header
from std_srvs.srv import Trigger

import o2exp_ros.msg as msg
from o2exp_ros.geometry.vehicle import NO_TELEMETRY
from o2exp_ros.ros.conversions import stamp_of, state_message
from o2exp_ros.ros.graph_node import OK, QUEUED, GraphNode
from o2exp_ros.ros.names import BODY
from o2exp_ros.structures.observation import FrameInfo

_LONGEST_PAUSE_S = 10.0
_ASKING_S, _PATIENCE_S = 1.0, 5.0

Frames = Iterable[tuple[FrameInfo, np.ndarray]]


class Player:
    """On simulated time it gives the graph the recording's clock. Otherwise frames are stamped as they go."""

    def __init__(
        self, node: GraphNode, frames: Publisher, publish: Callable[[FrameInfo, np.ndarray, Header], None]
    ) -> None:
        self._node, self._frames, self._publish = node, frames, publish
        self._states = node.create_publisher(msg.VehicleState, "vehicle_state", QUEUED)
        self._clock = node.create_publisher(Clock, "/clock", QUEUED) if node.on_sim_time else None
        self._detected = threading.Event()
        if self._clock:
            node.create_subscription(msg.Boxes, "boxes", lambda _: self._detected.set(), QUEUED, raw=True)
        self._update_now = node.create_client(Trigger, "update_now")

    def play(self, recording: Callable[[], Frames], name: str, *, loop: bool) -> None:
        while not (self._frames.get_subscription_count() and self._node.count_publishers("boxes")):
            time.sleep(0.1)  # until the detector is ready
        self._node.report(OK, f"playing {name}")
        while self._play_once(recording()) and loop:
            pass
        if self._node.stopping.is_set():
            return
        self._node.report(OK, f"{name} has ended; the graph stays up until Ctrl-C")
        if self._clock:  # it stands still from now on, so no update would come
            self._ask_for_last_update()

    def _play_once(self, frames: Frames) -> bool:
        due, last_ns = time.monotonic(), None
        for info, bgr in frames:
            due += 0 if last_ns is None else min((info.stamp_ns - last_ns) / 1e9, _LONGEST_PAUSE_S)
            last_ns = info.stamp_ns
            if self._node.stopping.wait(due - time.monotonic()):
                return False
            self._detected.clear()
            self._send(info, bgr)
            while self._clock and not self._detected.wait(_PATIENCE_S):  # simulated time can wait
                self._send(info, bgr)
        return not self._node.stopping.wait(0.1)

    def _send(self, info: FrameInfo, bgr: np.ndarray) -> None:
        stamp = stamp_of(info.stamp_ns) if self._clock else self._node.get_clock().now().to_msg()
        if self._clock:
            self._clock.publish(Clock(clock=stamp))
        if info.vehicle is not NO_TELEMETRY:
            self._states.publish(
                state_message(info.vehicle, Header(stamp=stamp, frame_id=self._node.frame(BODY)))
            )
        self._publish(info, bgr, Header(stamp=stamp))

    def _ask_for_last_update(self) -> None:
        """Until one starts: the trainer may be busy, or not up yet."""
        answer = None
        while not self._node.stopping.wait(_ASKING_S):
            if answer and answer.done() and answer.result().success:
                return
            if self._update_now.service_is_ready():
                answer = self._update_now.call_async(Trigger.Request())
