"""Where on the seabed a point of the picture lies. The seabed is taken to be level."""

import math
from functools import lru_cache

import numpy as np

from o2exp_ros.geometry.vehicle import VehicleState

PLACE = ("east", "north", "depth", "latitude", "longitude")
FARTHEST_M = 10.0  # no camera sees farther, and near the horizon a degree is metres
_EQUATOR_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.694379990e-3  # WGS 84
_OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # from right-down-forward to forward-left-up


@lru_cache(4)  # a frame asks for the same two many times
def rotation(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """About the fixed axes x, y and z, in turn."""
    (cr, cp, cy), (sr, sp, sy) = np.cos([roll, pitch, yaw]), np.sin([roll, pitch, yaw])
    about_x = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    return np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]]) @ about_y @ about_x


def quaternion(roll: float, pitch: float, yaw: float) -> tuple[float, float, float, float]:
    """The same rotation as x, y, z, w."""
    cr, cp, cy = (math.cos(angle / 2) for angle in (roll, pitch, yaw))
    sr, sp, sy = (math.sin(angle / 2) for angle in (roll, pitch, yaw))
    return (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )


def world_rays(state: VehicleState, rays: np.ndarray) -> np.ndarray:
    """Rays (N, 3) of the camera's optical frame, as east, north and up."""
    return rays @ (rotation(state.roll, state.pitch, state.yaw) @ rotation(0, -state.tilt, 0) @ _OPTICAL).T


def seabed_ranges(state: VehicleState, rays: np.ndarray, forward: float) -> np.ndarray:
    """How many times its own length each optical ray runs to the seabed, or NaN."""
    body, rays = rotation(state.roll, state.pitch, state.yaw), world_rays(state, rays)
    with np.errstate(divide="ignore", invalid="ignore"):
        along = (-state.altitude * body[2, 2] - forward * body[2, 0]) / rays[:, 2]
    seen = (rays[:, 2] < 0) & (along > 0) & (along * np.linalg.norm(rays, axis=1) <= FARTHEST_M)
    return np.where(seen, along, np.nan)


def seabed_offsets(state: VehicleState, rays: np.ndarray, forward: float) -> np.ndarray:
    """From the vehicle to where each optical ray meets the seabed: east, north and up (N, 3), or NaN."""
    camera = forward * rotation(state.roll, state.pitch, state.yaw)[:, 0]
    return camera + seabed_ranges(state, rays, forward)[:, None] * world_rays(state, rays)


def places(state: VehicleState, rays: np.ndarray, forward: float) -> np.ndarray:
    """The columns of PLACE for each ray; NaN as far as the state does not tell."""
    east, north, up = seabed_offsets(state, rays, forward).T
    latitude = math.radians(state.latitude)
    flattening = 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    meridian = _EQUATOR_M * (1 - _ECCENTRICITY_SQUARED) / flattening**1.5
    parallel = _EQUATOR_M * math.cos(latitude) / math.sqrt(flattening)
    longitude = (state.longitude + np.degrees(east / parallel) + 180) % 360 - 180
    local = (state.east + east, state.north + north, state.depth - up)
    return np.column_stack([*local, state.latitude + np.degrees(north / meridian), longitude])
