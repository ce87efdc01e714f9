"""What every node shares: parameters, diagnostics, quality of service, and its start and end."""

import contextlib
import faulthandler
import gc
import json
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import rclpy
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile

import o2exp_ros.msg as msg
from o2exp_ros.config.errors import BAD_INPUT_STATUS, InputError
from o2exp_ros.config.reading import FIELDS, overridden
from o2exp_ros.config.settings import Settings
from o2exp_ros.ros.names import frame_name
from o2exp_ros.ros.parameters import descriptor, is_like_a_setting, settings_of
from o2exp_ros.sources.files import write_atomically

# Reliable, because Fast DDS loses most best-effort images; shallow, so that old frames are dropped.
NEWEST = QoSProfile(depth=1)
QUEUED = QoSProfile(depth=30)
# Our pictures are transient-local at both ends. A volatile reader that joins in the middle of a large message
# is told to skip it; Fast DDS 2.14 and 3.2 then keep a pointer to its fragments, and loop for ever on that.
PICTURES = QoSProfile(depth=6, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # enough to ride out a stall
# A restarted mission gets what it has missed.
REPLAYED = QoSProfile(depth=300, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_OTHER_CLOCK_NS = 3 * 10**9
_HUNG_S = 30

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class GraphNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.stopping = threading.Event()
        self.failure: Exception | None = None
        self.values: dict[str, str] = {}  # shown with the diagnostic status
        self.state = msg.NodeStatus(node=name)  # what other nodes may go by
        self._conditions: dict[str, tuple[bytes, str, int]] = {}
        # ROS passes over a parameter that no one declares, such as a misspelt one.
        overridden(
            Settings(), {n: p.value for n, p in self._parameter_overrides.items() if is_like_a_setting(n)}
        )
        declared = [
            self.declare_parameter(n, v, descriptor(n)) for n, v in settings_of(name, Settings()).items()
        ]
        self.settings = self._changed(Settings(), declared)
        self.add_on_set_parameters_callback(self._vet)
        self.add_post_set_parameters_callback(self._adopt)
        run = self.parameter("run_folder", "", "Where changed parameters are noted, to outlast a restart")
        self._changes_file = Path(run) / f"{name}.json" if run else None
        self._changes: dict[str, Any] = {}
        if self._changes_file and self._changes_file.exists():
            changes = json.loads(self._changes_file.read_bytes())
            self.set_parameters([Parameter(key, value=value) for key, value in changes.items()])
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", QUEUED)
        self._status = self.create_publisher(msg.NodeStatus, "status", QUEUED)
        self.every(1.0, self._diagnose)

    def _changed(self, settings: Settings, parameters: list[Parameter]) -> Settings:
        changed = overridden(settings, {p.name: p.value for p in parameters if p.name in FIELDS})
        self.check(changed)
        return changed

    def _vet(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self._changed(self.settings, parameters)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _adopt(self, parameters: list[Parameter]) -> None:
        self.settings = self._changed(self.settings, parameters)
        changes = {p.name: p.value for p in parameters if p.name in FIELDS}
        if changes and self._changes_file:
            self._changes |= changes
            with contextlib.suppress(OSError):  # on a full disk the change still holds for now
                write_atomically(self._changes_file, json.dumps(self._changes).encode())

    def check(self, settings: Settings) -> None:
        """Raise InputError for settings with which this node could not work."""

    def parameter(self, name: str, default: Any, about: str) -> Any:
        """One that is no setting, and is read at the start."""
        described = ParameterDescriptor(description=about, read_only=True, dynamic_typing=True)
        return self.declare_parameter(name, default, described).value

    def frame(self, name: str) -> str:
        return frame_name(self.get_namespace(), name)

    @property
    def on_sim_time(self) -> bool:
        return bool(self.get_parameter("use_sim_time").value)

    def own_time(self, stamp: Time) -> int:
        """The stamp, or the message's arrival if the stamp is from another clock, such as a camera's."""
        stamp_ns, came_ns = stamp.sec * 10**9 + stamp.nanosec, self.get_clock().now().nanoseconds
        return int(stamp_ns if abs(came_ns - stamp_ns) < _OTHER_CLOCK_NS or self.on_sim_time else came_ns)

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

    def report(self, level: bytes, message: str, about: str = "", kind: int = msg.Condition.OTHER) -> None:
        """Set what the diagnostics say `about` one thing, and log it if it is news. No message clears it."""
        if message and (level, message, kind) != self._conditions.get(about):
            if level == OK:
                self.get_logger().info(message)
            elif level == WARN:
                self.get_logger().warning(message)
            else:
                self.get_logger().error(message)
        self._conditions[about] = (level, message, kind)

    def report_storing(self, what: str, trouble: str) -> None:
        self.report(ERROR, trouble and f"storing has stopped for {what}: {trouble}", f"storing {what}")

    def _diagnose(self) -> None:
        if self.failure is not None:
            raise self.failure
        # A node that hangs, even outside Python, says where and ends, so that it is restarted.
        with contextlib.suppress(RuntimeError):  # there may be no memory for the watching thread
            faulthandler.dump_traceback_later(_HUNG_S, exit=True)
        worst_first = sorted((c for c in list(self._conditions.values()) if c[1]), reverse=True)
        self.state.conditions = [
            msg.Condition(kind=kind, is_fault=level != OK, message=message)
            for level, message, kind in worst_first
        ]
        self._status.publish(self.state)
        worst_first = [condition for condition in worst_first if condition[0] != OK] or worst_first
        status = DiagnosticStatus(
            level=worst_first[0][0] if worst_first else OK,
            name=self.get_fully_qualified_name(),
            message=". ".join(message for _, message, _ in worst_first) or "running",
            hardware_id="o2exp",
            values=[KeyValue(key=key, value=value) for key, value in self.values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)


class _RosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__(logging.WARNING)
        self._node = node

    def emit(self, record: logging.LogRecord) -> None:
        self._node.get_logger().warning(self.format(record))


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
