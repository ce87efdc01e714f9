"""`detector`: the frame pipeline on `frames`, with new weights swapped in between two frames."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

import numpy as np
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import release_memory, share_cores
from o2exp_ros.config.settings import Settings
from o2exp_ros.inference.detector import ClassHead, Detector
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.perception.pipeline import FramePipeline, PreparedFrame
from o2exp_ros.ros.clients import RemoteMission, ServiceError
from o2exp_ros.ros.conversions import (
    boxes_message,
    detections_message,
    observation_message,
    read_classes,
    read_frame_info,
)
from o2exp_ros.ros.graph_node import LATCHED, OK, PICTURES, QUEUED, REPLAYED, WARN, GraphNode, run_node
from o2exp_ros.ros.source_crops import CropClient
from o2exp_ros.ros.subscriptions import LatestSubscription
from o2exp_ros.sources.ros_image import image_to_bgr
from o2exp_ros.structures.classes import ClassInfo, as_trained, label_names, listed, reviewed
from o2exp_ros.structures.frame import size_of
from o2exp_ros.structures.observation import Observation

_USUAL_SIZE_WH = (1920, 1080)
_CROPPING_S = 0.15  # between requests for crops
_MAX_DEAF_S = 15
_SWITCH_S = 0.0002
_LOADING_NICENESS = 10


class DetectorNode(GraphNode):
    def __init__(self) -> None:
        super().__init__("detector")
        share_cores()
        sys.setswitchinterval(_SWITCH_S)  # the longest that loading a model holds up each step of a frame
        self._mission = RemoteMission(self)
        self._classes: tuple[ClassInfo, ...] = ()
        self._newest: int | None = None
        self._fetched: SimpleQueue[tuple[int, ClassHead]] = SimpleQueue()
        self._replaced: SimpleQueue[ClassHead] = SimpleQueue()
        self._second_half = ThreadPoolExecutor(1)
        self._last_frame = self._second_half.submit(lambda: None)
        self._frames = 0
        self._seen: SimpleQueue[tuple[Observation, np.ndarray]] = SimpleQueue()
        self._crops = CropClient(self)
        self._announced: object = None
        self._observations = self.create_publisher(msg.Observation, "observations", REPLAYED)
        self._keyframes = self.create_publisher(msg.Keyframe, "keyframes", QUEUED)
        self._portraits = self.create_publisher(msg.Keyframe, "portraits", QUEUED)
        self.create_subscription(msg.ClassList, "classes", self._on_classes, LATCHED)
        self._deaf_s, self._is_listening, self._hears_camera = 0, False, False
        self.create_subscription(msg.NodeStatus, "status", self._on_status, QUEUED)
        self.every(1.0, self._count_frames)
        self.every(1.0, self._check_hearing)
        self.report(OK, "waiting for the model")
        self.in_background(self._follow_models)

    def check(self, settings: Settings) -> None:
        read_mask(settings.sample.mask)

    def _count_frames(self) -> None:
        self.state.frames_per_second, self._frames = self._frames, 0
        self.values["frames in the last second"] = str(self.state.frames_per_second)

    def _on_status(self, status: msg.NodeStatus) -> None:
        if status.node == "camera_ingest":
            self._hears_camera = True
            self._deaf_s += self._is_listening and status.frames_per_second > 0

    def _check_hearing(self) -> None:
        """After a kill, Fast DDS now and then delivers nothing to the next process. A further one hears."""
        if self._newest is None:
            self._deaf_s += self.count_publishers("classes") > 0
        elif self._is_listening and not self._hears_camera:
            self._deaf_s += self.count_publishers("frames") > 0
        if self._deaf_s > _MAX_DEAF_S:
            raise RuntimeError("the other nodes' messages do not arrive")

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
                    self._fetched.put((version, self._pipeline.detector.prepare(self._as_trained(update))))
                held = version
            except (ServiceError, InputError) as error:
                self.report(WARN, f"cannot load model {version}: {error}")
                self.stopping.wait(2)

    def _as_trained(self, model: ModelFile) -> ModelFile:
        """A model's file does not say which of its classes were rolled back."""
        return replace(model, classes=as_trained(self._classes[: len(model.classes)]))

    def _start(self, version: int) -> None:
        # From the base model, so that a rollback leaves no update behind.
        detector = Detector(self._mission.model(0), self.settings)
        if version:
            detector.swap(
                detector.prepare(self._as_trained(self._mission.model(version, without_exemplars=True)))
            )
        self._pipeline = FramePipeline(detector, first_track=self._mission.first_free_track)
        self._pipeline.warm_up(_USUAL_SIZE_WH)
        release_memory()
        gc.freeze()
        self._version = version
        # These appear only now, which tells `camera_ingest` that a recording may start.
        self._detections = self.create_publisher(Detection2DArray, "detections", QUEUED)
        self._boxes = self.create_publisher(msg.Boxes, "boxes", QUEUED)
        self._images = LatestSubscription(self, msg.Frame, "frames", self._on_frame, PICTURES)
        self._deaf_s, self._is_listening = 0, True
        self.in_background(self._report_observations)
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
        detector, self._announced = self._pipeline.detector, (self._version, self._classes)
        names = ", ".join(info.name for info in listed(self._classes[: len(detector.classes)]))
        self.report(OK, f"model {self._version} on {detector.backend.description}: {names}")

    def _on_frame(self, message: msg.Frame) -> None:
        """The two halves of the work overlap, so a slow frame borrows a core and loses no later one."""
        self._deaf_s, bgr = 0, image_to_bgr(message.image)
        frame = self._pipeline.prepare(read_frame_info(message.info), bgr)
        self._last_frame.result()
        self._last_frame = self._second_half.submit(self._detect, frame, message.image.header, size_of(bgr))

    def _detect(self, frame: PreparedFrame, header: Header, size_wh: tuple[int, int]) -> None:
        detector = self._pipeline.detector
        detector.settings = self.settings
        while not self._fetched.empty():
            self._replaced.put(detector.head)
            self._version, head = self._fetched.get()
            detector.swap(head)
        if self._announced != (self._version, classes := self._classes):
            self._announce()
        tracked = self._pipeline.track(frame)
        shown = reviewed(detector.floors(None).passed(tracked.found), classes).rescaled(
            frame.maps.size_wh, size_wh
        )
        if self._detections.get_subscription_count():
            self._detections.publish(detections_message(shown, label_names(classes), header))
        self._boxes.publish(boxes_message(shown, header))
        self._frames += 1
        self._seen.put((self._pipeline.observe(tracked), frame.maps.bgr))

    def _report_observations(self) -> None:
        """Off the frame path, because their crops come from `camera_ingest`."""
        budget = self._pipeline.budget
        while not self.stopping.wait(_CROPPING_S):
            seen = [self._seen.get() for _ in range(self._seen.qsize())]
            for (observation, _), crops in zip(seen, self._crops(seen, budget.quality), strict=True):
                self._observations.publish(
                    message := observation_message(budget.with_crops(observation, crops))
                )
                for publisher, keyframes in (
                    (self._keyframes, message.keyframe),
                    (self._portraits, message.portrait),
                ):
                    for keyframe in keyframes if publisher.get_subscription_count() else ():
                        publisher.publish(keyframe)


def main() -> None:
    run_node(DetectorNode)


if __name__ == "__main__":
    main()
