"""`detector`: BSDet and OpenSLD on `image_raw`, with new weights swapped in between two frames."""

from queue import SimpleQueue

from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
from o2exp_ros.classes import label_names
from o2exp_ros.errors import InputError
from o2exp_ros.exploration.observer import Observer
from o2exp_ros.frame import Frame
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.nodes.base import LATCHED, NEWEST, OK, QUEUED, WARN, GraphNode, run_node, share_cores
from o2exp_ros.nodes.messages import detections_message, keyframe_message, nanoseconds
from o2exp_ros.nodes.remote import RemoteMission, ServiceError
from o2exp_ros.runtime.engine import Engine
from o2exp_ros.sources.ros_image import image_to_bgr


class Detector(GraphNode):
    def __init__(self) -> None:
        super().__init__("detector")
        share_cores()
        self._mission = RemoteMission(self)
        self._newest: int | None = None
        self._fetched: SimpleQueue[tuple[int, ModelFile]] = SimpleQueue()
        self._keyframes = self.create_publisher(msg.Keyframe, "keyframes", QUEUED)
        self.create_subscription(msg.ClassList, "classes", self._on_classes, LATCHED)
        self.in_background(self._follow_models)

    def _on_classes(self, message: msg.ClassList) -> None:
        self._newest = message.model_version

    def _follow_models(self) -> None:
        """Fetch and check each new model off the frame path."""
        held = None
        while not self.stopping.wait(0.05):
            if (version := self._newest) is None or version == held:
                continue
            try:
                if held is None:
                    self._start(version)
                else:
                    self._fetched.put((version, self._mission.model(version)))
                held = version
            except (ServiceError, InputError) as error:
                self.report(WARN, f"cannot load model {version}: {error}")
                self.stopping.wait(2)

    def _start(self, version: int) -> None:
        model = self._mission.model(0)
        engine = Engine(
            model.updated(self._mission.model(version)) if version else model, self.settings.detect
        )
        self._observer = Observer(engine, self.settings.sample, first_track=self._mission.first_free_track)
        # `detections` appears only now, which tells `camera_ingest` that a recording may start.
        self._detections = self.create_publisher(Detection2DArray, "detections", QUEUED)
        self.create_subscription(Image, "image_raw", self._on_image, NEWEST)
        self._announce(version)

    def _announce(self, version: int) -> None:
        engine = self._observer.engine
        names = ", ".join(info.name for info in engine.classes)
        self.report(OK, f"model {version} on {engine.network.device}: {names}")

    def _on_image(self, image: Image) -> None:
        try:
            while not self._fetched.empty():
                version, update = self._fetched.get()
                self._observer.engine.swap(update)
                self._announce(version)
            frame = Frame(image_to_bgr(image), nanoseconds(image.header.stamp), "image_raw")
        except InputError as error:
            self.report(WARN, str(error))
            return
        found, keyframe = self._observer.observe(frame)
        self._detections.publish(
            detections_message(found, label_names(self._observer.engine.classes), image.header)
        )
        if keyframe is not None:
            self._keyframes.publish(keyframe_message(keyframe))


def main() -> None:
    run_node(Detector)


if __name__ == "__main__":
    main()
