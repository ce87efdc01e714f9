"""`visualizer`: draws each frame's detections on it, while someone looks."""

from collections import deque

from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
from o2exp_ros.classes import ClassInfo
from o2exp_ros.drawing import annotated
from o2exp_ros.errors import InputError
from o2exp_ros.nodes.base import LATCHED, NEWEST, QUEUED, WARN, GraphNode, run_node
from o2exp_ros.nodes.messages import image_message, read_classes, read_detections
from o2exp_ros.sources.ros_image import image_to_bgr

_RECENT_IMAGES = 60  # detections arrive some frames after their image


class Visualizer(GraphNode):
    def __init__(self) -> None:
        super().__init__("visualizer")
        self._classes: tuple[ClassInfo, ...] = ()
        self._recent: deque[Image] = deque(maxlen=_RECENT_IMAGES)
        self._inputs: list[Subscription] = []
        self._annotated = self.create_publisher(Image, "image_annotated", NEWEST)
        self.create_subscription(msg.ClassList, "classes", self._on_classes, LATCHED)
        self.every(0.25, self._follow_audience)

    def _follow_audience(self) -> None:
        watched = self._annotated.get_subscription_count() > 0
        if watched and not self._inputs:
            self._inputs = [
                self.create_subscription(Image, "image_raw", self._on_image, QUEUED),
                self.create_subscription(Detection2DArray, "detections", self._on_detections, QUEUED),
            ]
        while not watched and self._inputs:
            self.destroy_subscription(self._inputs.pop())
            self._recent.clear()

    def _on_image(self, message: Image) -> None:
        self._recent.append(message)

    def _on_classes(self, message: msg.ClassList) -> None:
        self._classes = read_classes(message)

    def _on_detections(self, message: Detection2DArray) -> None:
        image = next((i for i in reversed(self._recent) if i.header.stamp == message.header.stamp), None)
        if image is None:
            return
        try:
            picture = annotated(image_to_bgr(image), read_detections(message, self._classes), self._classes)
            self._annotated.publish(image_message(picture, image.header))
        except InputError as error:
            self.report(WARN, str(error))


def main() -> None:
    run_node(Visualizer)


if __name__ == "__main__":
    main()
