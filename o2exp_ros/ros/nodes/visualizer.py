"""`visualizer`: the annotated image, markers, the track and the gallery, each while someone looks."""

import math
import time
from collections import deque
from typing import Any

from geometry_msgs.msg import Point, Pose, PoseStamped
from nav_msgs.msg import Path
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

import o2exp_ros.msg as msg
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import release_memory
from o2exp_ros.geometry.camera import Camera, calibration_of
from o2exp_ros.geometry.vehicle import History
from o2exp_ros.ros.clients import RemoteMission, ServiceError
from o2exp_ros.ros.conversions import drawable, image_message, read_classes, read_state
from o2exp_ros.ros.graph_node import LATCHED, NEWEST, OK, PICTURES, QUEUED, WARN, GraphNode, run_node
from o2exp_ros.ros.markers import scene_markers
from o2exp_ros.ros.names import MAP
from o2exp_ros.ros.standard_topics import known
from o2exp_ros.sources.ros_image import image_to_bgr
from o2exp_ros.structures.classes import ClassInfo
from o2exp_ros.survey.drawing import annotated
from o2exp_ros.survey.gallery import best_views, gallery

_RECENT_IMAGES = 60  # detections arrive some frames after their image
_RECENT_STATES = 100
_MARKERS_S = 0.25
_TRACK_STEP_M, _TRACK_POINTS = 0.1, 1000


class Visualizer(GraphNode):
    def __init__(self) -> None:
        super().__init__("visualizer")
        self._classes: tuple[ClassInfo, ...] = ()
        self._version: object = None  # of what the gallery shows
        self._recent: deque[Image] = deque(maxlen=_RECENT_IMAGES)
        self._inputs: dict[str, Subscription] = {}
        self._camera, self._size_wh, self._marked = Camera(self.settings.camera), (0, 0), 0.0
        self._history, self._track_step = History(most=_RECENT_STATES), _TRACK_STEP_M
        self._poses: list[PoseStamped] = []
        self._mission = RemoteMission(self)
        self._annotated = self.create_publisher(Image, "image_annotated", NEWEST)
        self._markers = self.create_publisher(MarkerArray, "markers", QUEUED)
        self._track = self.create_publisher(Path, "track", NEWEST)
        self._gallery = self.create_publisher(Image, "gallery", LATCHED)
        self.create_subscription(msg.ClassList, "classes", self._on_classes, LATCHED)
        self.create_subscription(msg.VehicleState, "vehicle_state", self._on_state, QUEUED)
        self.every(0.25, self._follow_audience)
        self.every(1.0, self._publish_track)
        self.in_background(self._follow_gallery)

    def _follow_audience(self) -> None:
        pictures, markers = (p.get_subscription_count() > 0 for p in (self._annotated, self._markers))
        inputs: tuple[tuple[Any, ...], ...] = (
            (pictures, Image, "image_raw", self._on_image),
            (markers, CameraInfo, "camera_info", self._on_camera_info),
            (pictures or markers, msg.Boxes, "boxes", self._on_detections),
        )
        for needed, kind, topic, callback in inputs:
            if needed and topic not in self._inputs:
                self._inputs[topic] = self.create_subscription(
                    kind, topic, callback, PICTURES if kind is Image else QUEUED
                )
            elif not needed and topic in self._inputs:
                self.destroy_subscription(self._inputs.pop(topic))
                self._recent.clear()

    def _on_image(self, message: Image) -> None:
        self._recent.append(message)

    def _on_camera_info(self, message: CameraInfo) -> None:
        self._size_wh = message.width, message.height
        self._camera = Camera(self.settings.camera, calibration_of(message))

    def _on_classes(self, message: msg.ClassList) -> None:
        self._classes, self._version = (classes := read_classes(message)), (message.model_version, classes)

    def _on_state(self, message: msg.VehicleState) -> None:
        self._history.add(self.own_time(message.header.stamp), state := read_state(message))
        if not known(*(here := (state.east, state.north, -state.depth))):
            return
        last = self._poses[-1].pose.position if self._poses else None
        if last is None or math.dist(here, (last.x, last.y, last.z)) >= self._track_step:
            header = Header(stamp=message.header.stamp, frame_id=self.frame(MAP))
            self._poses.append(
                PoseStamped(header=header, pose=Pose(position=Point(x=here[0], y=here[1], z=here[2])))
            )
        if len(self._poses) > _TRACK_POINTS:
            self._poses, self._track_step = self._poses[::2], 2 * self._track_step

    def _publish_track(self) -> None:
        if self._poses and self._track.get_subscription_count():
            self._track.publish(Path(header=self._poses[-1].header, poses=self._poses))

    def _on_detections(self, message: msg.Boxes) -> None:
        found, stamp = drawable(message, self._classes), message.header.stamp
        if (
            "camera_info" in self._inputs
            and all(self._size_wh)
            and time.monotonic() - self._marked >= _MARKERS_S
        ):
            self._marked, vehicle = time.monotonic(), self._history.at(self.own_time(stamp))
            header = Header(stamp=stamp, frame_id=self.frame(MAP))
            markers = scene_markers(header, found, self._size_wh, self._classes, vehicle, self._camera)
            self._markers.publish(MarkerArray(markers=markers))
        if image := next((i for i in reversed(self._recent) if i.header.stamp == stamp), None):
            self._annotated.publish(
                image_message(annotated(image_to_bgr(image), found, self._classes), image.header)
            )

    def _follow_gallery(self) -> None:
        shown = None
        while not self.stopping.wait(0.5):
            if (version := self._version) == shown or not self._gallery.get_subscription_count():
                continue
            try:
                views = best_views(snapshot := self._mission.snapshot())
                picture = gallery(
                    snapshot, views, self._mission.frames(sorted(set(views.keyframes.tolist())))
                )
                header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self.frame(MAP))
                self._gallery.publish(image_message(picture, header))
                self.report(OK, "")
                shown = version
                release_memory()
            except (ServiceError, InputError) as error:
                self.report(WARN, f"cannot draw the gallery: {error}")


def main() -> None:
    run_node(Visualizer)


if __name__ == "__main__":
    main()
