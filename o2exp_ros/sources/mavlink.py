"""The vehicle's state, from its MAVLink packets.

Only pymavlink's decoder is used. Its connections share a busy port, and can send: one heartbeat from here
would hide a lost ground station from ArduSub's failsafe.
"""

import math
from collections.abc import Iterator
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as dialect

from o2exp_ros.geometry.projection import FARTHEST_M
from o2exp_ros.geometry.vehicle import VehicleState

STATE_PERIOD_NS = 100_000_000
_STALE_NS = 3_000_000_000
_SURE_PER_CENT = 50
_CORRUPT = (dialect.MAVError, IndexError, ValueError, OverflowError)


def packet_length(data: Any, start: int) -> int:
    """Of the packet that seems to begin at `start`, or 0."""
    if len(data) < start + 3:
        return 0
    if data[start] == dialect.PROTOCOL_MARKER_V2:
        return int(data[start + 1] + 12 + 13 * (data[start + 2] & dialect.MAVLINK_IFLAG_SIGNED))
    return int(data[start + 1] + 8) if data[start] == dialect.PROTOCOL_MARKER_V1 else 0


def packets(datagram: bytes) -> Iterator[bytes]:
    """Each datagram is split by itself, so garbage cannot swallow the next one."""
    start = 0
    while 0 < (length := packet_length(datagram, start)) <= len(datagram) - start:
        yield datagram[start : start + length]
        start += length


def _global_position(message: Any) -> dict[str, float]:
    placed = (message.lat or message.lon) and abs(message.lat) <= 90e7  # zeros mean no position source
    latitude, longitude = (message.lat / 1e7, message.lon / 1e7) if placed else (math.nan, math.nan)
    return {"depth": -message.relative_alt / 1000, "latitude": latitude, "longitude": longitude}


def _attitude(message: Any) -> dict[str, float]:
    """MAVLink's body is forward-right-down, and its yaw runs clockwise from north."""
    yaw = math.remainder(math.pi / 2 - message.yaw, math.tau)
    return {"roll": message.roll, "pitch": -message.pitch, "yaw": yaw}


def _distance(message: Any) -> dict[str, float]:
    if message.orientation != dialect.MAV_SENSOR_ROTATION_PITCH_270:
        return {}
    centimetres, quality = message.current_distance, message.signal_quality  # 0 is not given, and 1 invalid
    # A faint echo from afar says that the seabed is out of sight. One from nearby would give a wrong place.
    doubtful = quality == 1 or (0 < quality < _SURE_PER_CENT and centimetres <= 100 * FARTHEST_M)
    in_range = max(message.min_distance, 1) <= centimetres <= message.max_distance
    return {"altitude": centimetres / 100} if in_range and not doubtful else {}


def _gimbal(message: Any) -> dict[str, float]:
    w, x, y, z = message.q
    return {"tilt": math.atan2(2 * (w * y - z * x), math.hypot(1 - 2 * (y * y + z * z), 2 * (w * z + x * y)))}


_FROM_AUTOPILOT = {
    "GLOBAL_POSITION_INT": _global_position,
    "ATTITUDE": _attitude,
    "LOCAL_POSITION_NED": lambda m: {"east": m.y, "north": m.x},
    "RANGEFINDER": lambda m: {"spare_altitude": m.distance if m.distance > 0 else math.nan},
    # Older servo mounts put the pitch where the roll belongs, and a BlueROV2's camera does not roll.
    "MOUNT_STATUS": lambda m: {"spare_tilt": math.radians((m.pointing_a or m.pointing_b) / 100)},
}
_FROM_ANY_PART = {"DISTANCE_SENSOR": _distance, "GIMBAL_DEVICE_ATTITUDE_STATUS": _gimbal}


class Decoder:
    """Follows the first submarine whose heartbeat it hears."""

    def __init__(self) -> None:
        self._mavlink = dialect.MAVLink(None)
        self._autopilot: tuple[int, int] | None = None  # system and component
        self._values: dict[str, tuple[int, float]] = {}
        self._heard_ns = 0

    def push(self, packet: bytes, stamp_ns: int) -> bool:
        """Whether the packet was sound."""
        try:
            self._note(self._mavlink.decode(bytearray(packet)), stamp_ns)
        except _CORRUPT:
            return False
        return True

    def _note(self, message: Any, stamp_ns: int) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        is_submarine = kind == "HEARTBEAT" and message.type == dialect.MAV_TYPE_SUBMARINE
        if is_submarine and message.autopilot != dialect.MAV_AUTOPILOT_INVALID and not self.hears(stamp_ns):
            self._autopilot = sender
        if self._autopilot is None or sender[0] != self._autopilot[0]:
            return
        read = _FROM_ANY_PART.get(kind)
        if sender == self._autopilot:
            self._heard_ns, read = stamp_ns, _FROM_AUTOPILOT.get(kind, read)
        for name, value in read(message).items() if read else ():
            self._values[name] = stamp_ns, value if math.isfinite(value) else math.nan

    def hears(self, now_ns: int) -> bool:
        return self._autopilot is not None and abs(now_ns - self._heard_ns) < _STALE_NS

    def state(self, now_ns: int) -> VehicleState:
        """What has not been reported for three seconds is unknown."""
        fresh = {
            name: value for name, (when, value) in self._values.items() if abs(now_ns - when) < _STALE_NS
        }
        return VehicleState(
            *(fresh.get(name, fresh.get(f"spare_{name}", math.nan)) for name in VehicleState._fields)
        )
