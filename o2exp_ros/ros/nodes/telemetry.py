"""`telemetry`: listens to the vehicle's MAVLink, and never transmits."""

import math
import time
from contextlib import suppress
from pathlib import Path

from std_msgs.msg import Header

import o2exp_ros.msg as msg
from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.archive import MAVLINK, Archive
from o2exp_ros.ros.conversions import state_message
from o2exp_ros.ros.graph_node import ERROR, OK, QUEUED, WARN, GraphNode, run_node
from o2exp_ros.ros.names import BODY, DEFAULT_MAVLINK, MAVLINK_ADVICE, NO_MAVLINK, RESTART_DELAY_S
from o2exp_ros.ros.standard_topics import StandardTopics
from o2exp_ros.sources.mavlink import STATE_PERIOD_NS, Decoder, packets
from o2exp_ros.sources.tlog import tlog_record
from o2exp_ros.sources.udp import listen

_PATIENCE_S = 3.0
_RESERVE_GB = 0.1  # the log is small, so it goes on when the video has stopped


class Telemetry(GraphNode):
    """The standard topics follow `vehicle_state`, whether this node, a replay or a driver publishes it."""

    def __init__(self) -> None:
        super().__init__("telemetry")
        self._url = str(
            self.parameter("mavlink", DEFAULT_MAVLINK, "udp://ADDRESS:PORT to listen on, or none")
        )
        mission = str(self.parameter("mission", "", "The mission folder in which the log is kept"))
        self.create_subscription(msg.VehicleState, "vehicle_state", StandardTopics(self).publish, QUEUED)
        self._archive: Archive | None = None
        self.state.depth = math.nan
        if self._url == NO_MAVLINK:
            self.report(OK, "not listening for MAVLink")
            return
        if mission and self.settings.keep.mavlink:
            self._archive = Archive(Path(mission) / MAVLINK, ".tlog", _RESERVE_GB)
        self._states = self.create_publisher(msg.VehicleState, "vehicle_state", QUEUED)
        self._decoder = Decoder()
        self._heard = self._datagram = self._published = -_PATIENCE_S
        self.in_background(self._listen)

    def destroy_node(self) -> None:
        if self._archive:
            self._archive.close()
        super().destroy_node()

    def _listen(self) -> None:
        while not self.stopping.is_set():
            try:
                with listen(self._url) as receiver:
                    self.report(OK, f"listening to {self._url}")
                    self._heard = time.monotonic()
                    while not self.stopping.is_set():
                        with suppress(TimeoutError):
                            self._take(receiver.recv(65536))
                        if time.monotonic() - self._published >= STATE_PERIOD_NS / 1e9:
                            self._publish()
            except InputError as error:  # a busy port may come free
                self.report(ERROR, f"no telemetry from {error}", kind=msg.Condition.TELEMETRY_LOST)
                self.stopping.wait(RESTART_DELAY_S)

    def _take(self, datagram: bytes) -> None:
        self._datagram, stamp_ns = time.monotonic(), time.time_ns()
        sound = [self._decoder.push(packet, stamp_ns) for packet in packets(datagram)]
        if self._archive and any(sound):
            self._archive.add(
                b"".join(tlog_record(packet, stamp_ns) for packet in packets(datagram)), stamp_ns
            )

    def _publish(self) -> None:
        now = self._published = time.monotonic()
        if self._archive:
            self.report_storing("the MAVLink log", self._archive.trouble)
        if self._decoder.hears(time.time_ns()):
            self._heard, state = now, self._decoder.state(time.time_ns())
            self._states.publish(
                state_message(state, Header(stamp=self.get_clock().now().to_msg(), frame_id=self.frame(BODY)))
            )
            self.state.depth = state.depth
            self.values = {
                name: f"{getattr(state, name):.2f}".replace("nan", "") for name in ("depth", "altitude")
            }
            self.report(OK, f"receiving telemetry from {self._url}")
        elif now - self._heard > _PATIENCE_S:
            is_garbage, self.values, self.state.depth = now - self._datagram < _PATIENCE_S, {}, math.nan
            cause = "what arrives is not a submarine's MAVLink" if is_garbage else MAVLINK_ADVICE
            self.report(WARN, f"no telemetry from {self._url}: {cause}", kind=msg.Condition.TELEMETRY_LOST)


def main() -> None:
    run_node(Telemetry)


if __name__ == "__main__":
    main()
