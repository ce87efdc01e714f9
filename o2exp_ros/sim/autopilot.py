"""The simulated vehicle's MAVLink: its flight over the simulated seabed, through noisy sensors.

The camera looks straight down. This geometry is worked out apart from `placing`, which it serves to check.
"""

import math
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as dialect

from o2exp_ros.sim.seabed import LONG_SIDE_PX, corner

ALTITUDE_M, DEPTH_M, HEADING = 1.2, 12.0, math.radians(30)
LATITUDE, LONGITUDE = 38.9, 121.8
_METRES_PER_PX = ALTITUDE_M * math.tan(math.radians(40)) / (LONG_SIDE_PX / 2)
_CAMERA_AHEAD_M = 0.2
_CENTRE_PX = np.array([320, 180])
_METRES_PER_DEGREE = 111_015.0, 86_750.0  # of latitude and of longitude, there
_POSITION_NOISE_M, _ANGLE_NOISE = 0.02, math.radians(0.5)
_POSITION_PERIOD_S = 0.3  # as in ArduSub's logs


def ground(t: float, xy: np.ndarray) -> np.ndarray:
    """East and north (N, 2), in metres, of points (N, 2) of the 640x360 picture taken at `t`."""
    starboard, astern = ((xy + corner(t) - _CENTRE_PX) * _METRES_PER_PX).T
    sin, cos = math.sin(HEADING), math.cos(HEADING)
    return np.column_stack([starboard * cos - astern * sin, -astern * cos - starboard * sin])


class Autopilot:
    def __init__(self) -> None:
        self.depth = DEPTH_M
        self._mavlink, self._rng = dialect.MAVLink(None, 1, 1), np.random.default_rng(0)
        self._reported = -math.inf

    def datagram(self, t: float) -> bytes:
        """What it sends `t` seconds into the dive."""
        make, milliseconds = self._mavlink, round(1000 * t)
        roll, pitch, yaw = self._rng.normal((0, 0, HEADING), _ANGLE_NOISE)
        messages: list[Any] = [make.attitude_encode(milliseconds, roll, pitch, yaw, 0, 0, 0)]
        if not 0 < t - self._reported < _POSITION_PERIOD_S:
            self._reported = t
            centre = ground(t, _CENTRE_PX[None] + [0, _CAMERA_AHEAD_M / _METRES_PER_PX])[0]
            east, north, depth, altitude = self._rng.normal(
                (*centre, self.depth, ALTITUDE_M), _POSITION_NOISE_M
            )
            degrees = np.array([LATITUDE, LONGITUDE]) + np.divide((north, east), _METRES_PER_DEGREE)
            place = (*(1e7 * degrees).round().astype(int).tolist(), 0, round(-1000 * depth))
            down = dialect.MAV_SENSOR_ROTATION_PITCH_270
            messages = [
                make.heartbeat_encode(
                    dialect.MAV_TYPE_SUBMARINE, dialect.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 4
                ),
                *messages,
                make.global_position_int_encode(milliseconds, *place, 0, 0, 0, 0),
                make.local_position_ned_encode(milliseconds, north, east, depth, 0, 0, 0),
                make.distance_sensor_encode(milliseconds, 20, 5000, round(100 * altitude), 1, 1, down, 255),
                make.mount_status_encode(0, 0, -9000, 0, 0),
            ]
        return b"".join(message.pack(make) for message in messages)
