"""`sample_buffer`: owns the mission folder, and serves its samples and models to the other nodes."""

import math
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo
from std_srvs.srv import SetBool
from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.camera import Camera
from o2exp_ros.detections import Detections
from o2exp_ros.errors import InputError
from o2exp_ros.mission.sightings import Sighted
from o2exp_ros.mission.spans import Spans
from o2exp_ros.mission.writer import MissionWriter, dated_folder
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.nodes import messages
from o2exp_ros.nodes.base import LATCHED, NEWEST, OK, QUEUED, WARN, GraphNode, run_node
from o2exp_ros.nodes.claim import claim
from o2exp_ros.process import release_memory
from o2exp_ros.vehicle import History

_STORAGE_ERRORS = (OSError, sqlite3.OperationalError)
_RECENT_STATES = 300
_NOTING_S = 0.5  # a laptop's disk cannot commit every frame


class SampleBuffer(GraphNode):
    def __init__(self) -> None:
        super().__init__("sample_buffer")
        self._claim = claim(self.get_namespace())
        folder = str(self.parameter("mission", "", "The mission folder; by default a new dated one"))
        model = str(
            self.parameter("model", "", "The base model of a new mission; by default the shipped one")
        )
        self._mission = MissionWriter(
            Path(folder or dated_folder()), Path(model) if model else None, self.settings.sample
        )
        self.report(OK, f"the mission is {self._mission.folder.resolve()}")
        self._camera, self._camera_info = Camera(self.settings.camera), b""
        self._history, self._counted, self._sampled = History(most=_RECENT_STATES), Spans(), Spans()
        self.create_subscription(CameraInfo, "camera_info", self._on_camera_info, NEWEST, raw=True)
        self.create_subscription(
            msg.VehicleState, "vehicle_state", lambda m: self._history.add(*messages.read_state(m)), QUEUED
        )
        self.create_service(SetBool, "pause_sampling", self._pause)

        self._unnoted: list[tuple[int, Detections]] = []
        self.every(_NOTING_S, self._note_tracks)
        self.create_subscription(msg.Keyframe, "keyframes", self._on_keyframe, QUEUED)
        self.create_subscription(Detection2DArray, "detections", self._on_detections, QUEUED)
        self._serve(srv.GetModel, "get_model", self._get_model)
        self._serve(srv.GetSnapshot, "get_snapshot", self._get_snapshot)
        self._serve(srv.GetFrames, "get_frames", self._get_frames)
        self._serve(srv.CommitUpdate, "commit_update", self._commit_update)
        self._classes = self.create_publisher(msg.ClassList, "classes", LATCHED)
        self._published = None
        self._publish_classes()
        self.every(2.0, self._publish_classes)
        self.every(10.0, release_memory)

    def _serve(self, kind: Any, name: str, fill: Callable[[Any, Any], None]) -> None:
        def answer(request: Any, response: Any) -> Any:
            self._note_tracks()
            try:
                fill(request, response)
            except (InputError, *_STORAGE_ERRORS) as error:
                response.error = str(error)
            return response

        self.create_service(kind, name, answer)

    def _publish_classes(self) -> None:
        classes = self._mission.classes
        listed = [
            msg.ClassInfo(id=info.id, name=info.name, origin=info.origin, count=count)
            for info, count in zip(classes, self._mission.class_counts(classes), strict=True)
        ]
        message = msg.ClassList(model_version=self._mission.version(), classes=listed)
        if message != self._published:
            self._classes.publish(message)
            self._published = message

    def _pause(self, request: Any, response: Any) -> Any:
        self.set_parameters([Parameter("sample.paused", value=request.data)])
        response.success, response.message = True, "paused" if request.data else "resumed"
        return response

    def _on_camera_info(self, cdr: bytes) -> None:
        self._camera_info = cdr

    def _reason_to_skip(self, stamp_ns: int, seen: Spans) -> str:
        if self._history.at(stamp_ns).depth < (least := self.settings.sample.least_depth):
            return f"sampling and counting wait until the vehicle is {least:g} m deep"
        if self.on_sim_time and not seen.is_new(stamp_ns):
            return "these frames have been played before, and are not sampled or counted again"
        return ""

    def _on_keyframe(self, message: msg.Keyframe) -> None:
        keyframe, self._mission.settings = messages.read_keyframe(message), self.settings.sample
        if not (self._reason_to_skip(keyframe.stamp_ns, self._sampled) or self.settings.sample.paused):
            with self._storing("samples"):
                self._mission.add_keyframe(keyframe)

    def _on_detections(self, message: Detection2DArray) -> None:
        found = messages.read_detections(message, self._mission.classes)
        self._unnoted.append((messages.nanoseconds(message.header.stamp), found))

    def _note_tracks(self) -> None:
        self.report(WARN, "sampling is paused" * self.settings.sample.paused, "pause")
        frames, self._unnoted, sighted = self._unnoted, [], []
        if not frames:
            return
        info = deserialize_message(self._camera_info, CameraInfo) if self._camera_info else None
        size_wh: Any = (info.width, info.height) if info else (math.nan, math.nan)
        for stamp_ns, found in frames:
            if not (reason := self._reason_to_skip(stamp_ns, self._counted)) and len(found):
                sighted.append(Sighted(stamp_ns, found, size_wh, self._history.at(stamp_ns)))
        self.report(OK, reason, "skipping")
        if sighted:
            with self._storing("sightings"):
                self._mission.note_frames(sighted, self._camera)

    @contextmanager
    def _storing(self, what: str) -> Iterator[None]:
        try:
            yield
            self.report_storing(what, "")
        except _STORAGE_ERRORS as error:
            self.report_storing(what, getattr(error, "strerror", None) or str(error))

    def destroy_node(self) -> None:
        self._note_tracks()
        super().destroy_node()

    def _get_model(self, request: Any, response: Any) -> None:
        try:
            model = self._mission.model(request.version)
        except InputError:
            self._mission.recover()  # `classes` then names a version that can be had
            self._publish_classes()
            raise
        messages.filled(
            response, (model.without_exemplars() if request.without_exemplars else model).to_bytes()
        )
        response.first_free_track = self._mission.first_free_track()

    def _get_snapshot(self, _: Any, response: Any) -> None:
        snapshot = self._mission.snapshot()
        response.model_version, response.last_judged = snapshot.model_version, snapshot.last_judged
        response.samples = messages.samples_message(snapshot.samples)

    def _get_frames(self, request: Any, response: Any) -> None:
        frames = self._mission.frames(request.keyframes)
        response.keyframes, response.images = (
            list(frames),
            [messages.jpeg_message(jpeg) for jpeg in frames.values()],
        )

    def _commit_update(self, request: Any, response: Any) -> None:
        update = ModelFile.from_bytes(request.data.tobytes(), "the update") if request.data else None
        response.version = self._mission.commit(
            update, request.parent_version, messages.read_samples(request.judged)
        )
        self._publish_classes()


def main() -> None:
    run_node(SampleBuffer)


if __name__ == "__main__":
    main()
