"""RViz's markers. All are in the map frame, so they show with no TF."""

from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from o2exp_ros.geometry.camera import Camera
from o2exp_ros.geometry.projection import seabed_offsets, world_rays
from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.ros.standard_topics import known, orientation
from o2exp_ros.structures.classes import ClassInfo, label_names
from o2exp_ros.structures.detections import Detections
from o2exp_ros.survey.drawing import label_colour

_PASSING = Duration(sec=1)
_ASSUMED_RANGE_M = 1.5
_DOT_M, _TEXT_M = 0.06, 0.07
_KEPT = 1000  # a later track takes an earlier one's marker
_VEHICLE = ColorRGBA(r=0.94, g=0.89, b=0.26, a=1.0)


def _point(xyz: np.ndarray) -> Point:
    x, y, z = xyz.tolist()
    return Point(x=x, y=y, z=z)


def scene_markers(
    header: Header,
    found: Detections,
    size_wh: tuple[int, int],
    classes: Sequence[ClassInfo],
    vehicle: VehicleState,
    camera: Camera,
) -> list[Marker]:
    """An animal with a class and a place stays on the seabed. All else shows only while it is in view.

    For that, the vehicle is drawn level or at the origin as far as it is unknown, and the range is assumed.
    """
    drawn, names = VehicleState(*np.nan_to_num(vehicle).tolist()), label_names(tuple(classes))
    position = (vehicle.east, vehicle.north, -vehicle.depth)
    centre = np.array(position) if known(*position) else np.zeros(3)
    rays = camera.rays(found.xyxy.reshape(-1, 2, 2).mean(1), size_wh)
    offsets = seabed_offsets(vehicle, rays, camera.settings.forward)
    ranged = np.isfinite(offsets).all(1)
    points = centre + np.where(ranged[:, None], offsets, _ASSUMED_RANGE_M * world_rays(drawn, rays))
    lasting = ranged & (found.labels >= 0) & known(*position)

    pose = Pose(position=_point(centre), orientation=orientation(drawn.roll, drawn.pitch, drawn.yaw))
    size = Vector3(x=0.45, y=0.08, z=0.08)
    markers = [Marker(header=header, ns="vehicle", type=Marker.ARROW, pose=pose, scale=size, color=_VEHICLE)]
    for point, label, track, stays in zip(
        points, found.labels.tolist(), found.tracks.tolist(), lasting, strict=True
    ):
        blue, green, red = (value / 255 for value in label_colour(label, classes))
        common = {"header": header, "color": ColorRGBA(r=red, g=green, b=blue, a=1.0), "id": track % _KEPT}
        common |= {} if stays else {"lifetime": _PASSING}
        ns, dot = "seabed" if stays else "in_view", Vector3(x=_DOT_M, y=_DOT_M, z=_DOT_M)
        above = Pose(position=_point(point + np.array([0, 0, _DOT_M + _TEXT_M / 2])))
        text = {
            "type": Marker.TEXT_VIEW_FACING,
            "text": names[label],
            "scale": Vector3(x=_TEXT_M / 3, z=_TEXT_M),
        }
        markers.append(
            Marker(ns=ns, type=Marker.SPHERE, pose=Pose(position=_point(point)), scale=dot, **common)
        )
        markers.append(Marker(ns=f"{ns}_names", pose=above, **text, **common))
    return markers
