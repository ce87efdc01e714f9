"""The vehicle's state as ROS's standard messages and TF. What is unknown is not published."""

import math

from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Transform, TransformStamped, Vector3
from sensor_msgs.msg import Imu, NavSatFix, Range
from std_msgs.msg import Float64, Header
from tf2_msgs.msg import TFMessage

import o2exp_ros.msg as msg
from o2exp_ros.geometry.projection import quaternion
from o2exp_ros.ros.conversions import read_state
from o2exp_ros.ros.graph_node import QUEUED, GraphNode
from o2exp_ros.ros.names import BODY, LEVEL, MAP, OPTICAL

TOPICS = {
    "depth": Float64,
    "attitude": Imu,
    "altitude": Range,
    "pose": PoseStamped,
    "fix": NavSatFix,
    "/tf": TFMessage,
}
_RANGEFINDER = "rangefinder"  # a Range runs along its frame's x
_FARTHEST_M = 655.35  # that MAVLink can say
_NOT_MEASURED = [-1.0] + [0.0] * 8


def known(*values: float) -> bool:
    return all(map(math.isfinite, values))


def orientation(roll: float, pitch: float, yaw: float) -> Quaternion:
    x, y, z, w = quaternion(roll, pitch, yaw)
    return Quaternion(x=x, y=y, z=z, w=w)


class StandardTopics:
    def __init__(self, node: GraphNode) -> None:
        self._node = node
        self._publishers = {name: node.create_publisher(kind, name, QUEUED) for name, kind in TOPICS.items()}

    def _wanted(self, topic: str, *values: float) -> bool:
        return known(*values) and self._publishers[topic].get_subscription_count() > 0

    def publish(self, message: msg.VehicleState) -> None:
        state, send = read_state(message), {name: p.publish for name, p in self._publishers.items()}
        position, angles = (state.east, state.north, -state.depth), (state.roll, state.pitch, state.yaw)

        def header(frame: str) -> Header:
            return Header(stamp=message.header.stamp, frame_id=self._node.frame(frame))

        if self._wanted("depth", state.depth):
            send["depth"](Float64(data=state.depth))
        if self._wanted("attitude", *angles):
            absent = dict.fromkeys(
                ("angular_velocity_covariance", "linear_acceleration_covariance"), _NOT_MEASURED
            )
            send["attitude"](Imu(header=header(BODY), orientation=orientation(*angles), **absent))
        if self._wanted("altitude", state.altitude):
            send["altitude"](Range(header=header(_RANGEFINDER), range=state.altitude, max_range=_FARTHEST_M))
        if self._wanted("pose", *position, *angles):
            point = Point(x=position[0], y=position[1], z=position[2])
            send["pose"](
                PoseStamped(header=header(MAP), pose=Pose(position=point, orientation=orientation(*angles)))
            )
        if self._wanted("fix", state.latitude, state.longitude):
            fix = NavSatFix(
                header=header(BODY), latitude=state.latitude, longitude=state.longitude, altitude=math.nan
            )
            fix.status.status = fix.status.STATUS_FIX
            send["fix"](fix)
        if self._wanted("/tf"):
            nowhere, quarter = (0.0, 0.0, 0.0), math.pi / 2
            links = (
                (MAP, LEVEL, position, nowhere),
                (LEVEL, BODY, nowhere, angles),
                (BODY, _RANGEFINDER, nowhere, (0.0, quarter, 0.0)),
                (
                    BODY,
                    OPTICAL,
                    (self._node.settings.camera.forward, 0.0, 0.0),
                    (state.tilt - quarter, 0.0, -quarter),
                ),
            )
            transforms = [
                TransformStamped(
                    header=header(parent),
                    child_frame_id=self._node.frame(child),
                    transform=Transform(translation=Vector3(x=x, y=y, z=z), rotation=orientation(*turn)),
                )
                for parent, child, (x, y, z), turn in links
                if known(x, y, z, *turn)
            ]
            send["/tf"](TFMessage(transforms=transforms))
