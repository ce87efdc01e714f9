"""What every node shares: parameters, diagnostics, quality of service, and its start and end."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from o2exp_ros.config import FIELDS, overridden
from o2exp_ros.errors import BAD_INPUT_STATUS, InputError
from o2exp_ros.nodes.names import SECTIONS
from o2exp_ros.settings import Settings

# Reliable, because Fast DDS loses most best-effort images; shallow, so that old frames are dropped.
NEWEST = QoSProfile(depth=1)
RECENT = QoSProfile(depth=2)  # the frame after a key frame comes before that one has been taken
QUEUED = QoSProfile(depth=30)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class GraphNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.stopping = threading.Event()
        self.failure: Exception | None = None
        values = {
            setting: self.parameter(setting, field.default, field.metadata["about"])
            for setting, field in FIELDS.items()
            if setting.partition(".")[0] in SECTIONS[name]
        }
        self.settings = overridden(Settings(), values)
        self._status = (OK, "running")
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", QUEUED)
        self.every(1.0, self._diagnose)

    def parameter(self, name: str, default: Any, about: str) -> Any:
        descriptor = ParameterDescriptor(description=about, read_only=True, dynamic_typing=True)
        return self.declare_parameter(name, default, descriptor).value

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        """A housekeeping timer: it runs even while simulated time stands still."""
        self.create_timer(seconds, action, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def in_background(self, work: Callable[[], None]) -> None:
        """Run `work` in a thread. If it fails, so does the node."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:  # noqa: BLE001 (raised again in the main thread)
                self.failure = error

        threading.Thread(target=guarded, daemon=True).start()

    def report(self, level: bytes, message: str) -> None:
        """Set the node's diagnostic status, and log it if it is news."""
        if (level, message) != self._status:
            if level == OK:
                self.get_logger().info(message)
            else:
                self.get_logger().warning(message)
        self._status = (level, message)

    def _diagnose(self) -> None:
        if self.failure is not None:
            raise self.failure
        level, message = self._status
        status = DiagnosticStatus(
            level=level, name=self.get_fully_qualified_name(), message=message, hardware_id="o2exp"
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)


class _RosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__(logging.WARNING)
        self._node = node

    def emit(self, record: logging.LogRecord) -> None:
        self._node.get_logger().warning(record.getMessage())


def run_node(create: Callable[[], GraphNode]) -> None:
    cv2.setNumThreads(1)  # on pictures this small, its threads cost more than they save
    rclpy.init()
    status, node = 0, None
    try:
        with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
            node = create()
            logging.getLogger("o2exp_ros").addHandler(_RosLog(node))
            gc.freeze()  # or each full collection would go through all that was imported, and cost frames
            rclpy.spin(node)
    except InputError as error:
        print(f"o2exp: {error}", file=sys.stderr)
        status = BAD_INPUT_STATUS
    except Exception:  # noqa: BLE001 (a shutdown fails whichever ROS call it interrupts)
        if rclpy.ok():
            traceback.print_exc()
            status = 1
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if node is not None:
        node.stopping.set()
        node.destroy_node()
    rclpy.try_shutdown()
    sys.stderr.flush()
    # A worker may be deep in torch, which aborts if the interpreter ends under it. Its work is a transaction.
    os._exit(status)
