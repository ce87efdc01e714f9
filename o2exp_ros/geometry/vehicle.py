"""Where the vehicle is and how it lies, by REP 103: a forward-left-up body in an east-north-up world."""

from bisect import bisect_left
from collections.abc import Iterable
from math import isnan, nan
from typing import NamedTuple

_NEAR_NS = 1_000_000_000
_GAP_NS = 60 * 10**9  # enough for the autopilot to restart; after that, a dive must not be lost


class VehicleState(NamedTuple):
    """What is unknown is NaN."""

    depth: float = nan  # metres below the surface
    altitude: float = nan  # metres to the seabed, along the vehicle's own down
    roll: float = nan  # radians
    pitch: float = nan
    yaw: float = nan
    east: float = nan  # metres from the autopilot's origin
    north: float = nan
    latitude: float = nan  # degrees
    longitude: float = nan
    tilt: float = nan  # radians by which the camera looks above the vehicle's forward


NO_TELEMETRY = VehicleState()


class History:
    """The vehicle's states over time. With `most`, only about so many of the latest."""

    def __init__(self, states: Iterable[tuple[int, VehicleState]] = (), most: int | None = None) -> None:
        self.stamps: list[int] = []
        self._states: list[VehicleState] = []
        self._most = most
        for stamp_ns, state in states:
            self.add(stamp_ns, state)

    def add(self, stamp_ns: int, state: VehicleState) -> None:
        """A state replaces any that are not earlier: the clock has gone back."""
        later = slice(bisect_left(self.stamps, stamp_ns), None)
        self.stamps[later], self._states[later] = [stamp_ns], [state]
        if self._most and len(self.stamps) > 2 * self._most:
            del self.stamps[: self._most], self._states[: self._most]

    def at(self, stamp_ns: int) -> VehicleState:
        """The nearest state, if there is one within a second."""
        after = bisect_left(self.stamps, stamp_ns)
        around = range(max(after - 1, 0), min(after + 1, len(self.stamps)))
        gap, nearest = min(((abs(self.stamps[n] - stamp_ns), n) for n in around), default=(_NEAR_NS, 0))
        return self._states[nearest] if gap < _NEAR_NS else NO_TELEMETRY


class DepthGate:
    """Whether the vehicle is out of the water. Its last depth holds through a short gap in the telemetry."""

    def __init__(self) -> None:
        self._stamp_ns, self._depth = 0, nan

    def is_shut(self, stamp_ns: int, depth: float, least_depth: float) -> bool:
        if not isnan(depth):
            self._stamp_ns, self._depth = stamp_ns, depth
        return self._depth < least_depth and abs(stamp_ns - self._stamp_ns) < _GAP_NS
