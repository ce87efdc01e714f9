"""`detector`: BSDet and OpenSLD on `image_raw`, with new weights swapped in between two frames."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import release_memory, share_cores
from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.detector import ClassHead, Detector
from o2exp_ros.perception.best_view import Portraitist
from o2exp_ros.perception.pipeline import FramePipeline, Glance
from o2exp_ros.perception.static_filter import read_mask
from o2exp_ros.ros.clients import RemoteMission, ServiceError
from o2exp_ros.ros.conversions import detections_message, keyframe_message, nanoseconds, read_classes
from o2exp_ros.ros.graph_node import LATCHED, OK, QUEUED, RECENT, WARN, GraphNode, run_node
from o2exp_ros.ros.subscriptions import LatestSubscription
from o2exp_ros.sources.ros_image import image_to_bgr
from o2exp_ros.structures.classes import ClassInfo, label_names, listed
from o2exp_ros.structures.frame import Frame

_USUAL_SIZE_WH = (1920, 1080)
_SWITCH_S = 0.0002
_LOADING_NICENESS = 10


class DetectorNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("detector")
        share_cores()
        sys.setswitchinterval(_SWITCH_S)  # the longest that loading a model holds up each step of a frame
        self._mission = RemoteMission(self)
        self._classes: tuple[ClassInfo, ...] = ()
        self._reviewed: tuple[ClassInfo, ...] = ()
        self._portraitist = Portraitist()
        self._newest: int | None = None
        self._fetched: SimpleQueue[tuple[int, ClassHead]] = SimpleQueue()
        self._replaced: SimpleQueue[ClassHead] = SimpleQueue()
        self._second_half = ThreadPoolExecutor(1)
        self._last_frame = self._second_half.submit(lambda: None)
        self._frames = 0
        self._keyframes = self.create_publisher(msg.Keyframe, "keyframes", QUEUED)
        self._portraits = self.create_publisher(msg.Keyframe, "portraits", QUEUED)
        self.create_subscription(msg.ClassList, "classes", self._on_classes, LATCHED)
        self.every(1.0, self._count_frames)
        self.report(OK, "waiting for the model")
        self.in_background(self._follow_models)

    def check(self, settings: Settings) -> None:
        read_mask(settings.sample.mask)

    def _count_frames(self) -> None:
        self.values["frames in the last second"], self._frames = str(self._frames), 0

    def _on_classes(self, message: msg.ClassList) -> None:
        self._classes, self._newest = read_classes(message), message.model_version

    def _follow_models(self) -> None:
        """Fetch, check and compile each new model off the frame path."""
        held = None
        while not self.stopping.wait(0.05):
            while not self._replaced.empty():
                self._replaced.get()  # freeing a compiled model takes time too
            if (version := self._newest) is None or version == held:
                continue
            try:
                if held is None:
                    self._start(version)
                    os.nice(_LOADING_NICENESS)  # on Linux, of this thread alone
                else:
                    update = self._mission.model(version, without_exemplars=True)
                    self._fetched.put((version, self._observer.engine.prepare(update)))
                held = version
            except (ServiceError, InputError) as error:
                self.report(WARN, f"cannot load model {version}: {error}")
                self.stopping.wait(2)

    def _start(self, version: int) -> None:
        model = self._mission.model(0)
        if version:
            model = model.updated(self._mission.model(version, without_exemplars=True))
        engine = Detector(model, self.settings.detect)
        engine.warm_up(_USUAL_SIZE_WH)
        release_memory()
        gc.freeze()
        self._observer = FramePipeline(
            engine, self.settings.sample, first_track=self._mission.first_free_track
        )
        self._version = version
        engine.review(self._classes)
        # `detections` appears only now, which tells `camera_ingest` that a recording may start.
        self._detections = self.create_publisher(Detection2DArray, "detections", QUEUED)
        self._images = LatestSubscription(self, Image, "image_raw", self._on_image, RECENT)
        self.create_subscription(msg.UpdateStatus, "update_status", self._on_update, LATCHED)
        self.every(1.0, self._watch_trainer)
        self._announce()

    def _on_update(self, status: msg.UpdateStatus) -> None:
        """Catching up would take the time that the trainer needs."""
        self._images.hurried = status.state == status.RUNNING

    def _watch_trainer(self) -> None:
        if not self.count_publishers("update_status"):  # its host may go in the middle of an update
            self._images.hurried = False

    def _announce(self) -> None:
        engine = self._observer.engine
        names = ", ".join(info.name for info in listed(engine.classes))
        self.report(OK, f"model {self._version} on {engine.backend.description}: {names}")

    def _on_image(self, image: Image) -> None:
        """The two halves of the work overlap, so a slow frame borrows a core and loses no later one."""
        try:
            frame = Frame(image_to_bgr(image), nanoseconds(image.header.stamp), "image_raw")
        except InputError as error:
            self.report(WARN, str(error), "image")
            return
        self.report(OK, "", "image")
        glance = self._observer.glance(frame)
        self._last_frame.result()
        self._last_frame = self._second_half.submit(self._detect, glance, image.header)

    def _detect(self, glance: Glance, header: Header) -> None:
        engine = self._observer.engine
        engine.settings, self._observer.settings = self.settings.detect, self.settings.sample
        while not self._fetched.empty():
            version, prepared = self._fetched.get()
            self._replaced.put(engine.current)
            engine.swap(prepared)
            self._version, self._reviewed = version, ()
        if self._reviewed is not self._classes:
            engine.review(classes := self._classes)
            self._reviewed = classes
            self._announce()
        found = self._observer.observe(glance)
        shown = found.rescaled(glance.frame.bgr, glance.original)
        self._detections.publish(detections_message(shown, label_names(engine.classes), header))
        self._frames += 1
        if (keyframe := self._observer.sample(glance, found)) is not None:
            self._keyframes.publish(keyframe_message(keyframe))
        if portraits := self._portraitist.take(glance.frame, found):
            self._portraits.publish(keyframe_message(portraits))


def main() -> None:
    run_node(DetectorNode)


if __name__ == "__main__":
    main()
