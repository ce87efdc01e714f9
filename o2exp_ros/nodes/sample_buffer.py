"""`sample_buffer`: owns the mission folder, and serves its samples and models to the other nodes."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vision_msgs.msg import Detection2DArray

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.detections import Detections
from o2exp_ros.errors import InputError
from o2exp_ros.mission.writer import MissionWriter, dated_folder
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.nodes import messages
from o2exp_ros.nodes.base import ERROR, LATCHED, OK, QUEUED, GraphNode, run_node
from o2exp_ros.nodes.claim import claim
from o2exp_ros.process import release_memory

_STORAGE_ERRORS = (OSError, sqlite3.OperationalError)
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
        self._storing = f"storing in {self._mission.folder.resolve()}"
        self.report(OK, self._storing)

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

    def _on_keyframe(self, message: msg.Keyframe) -> None:
        try:
            self._mission.add_keyframe(messages.read_keyframe(message))
            self.report(OK, self._storing)
        except _STORAGE_ERRORS as error:
            self.report(ERROR, f"storing has stopped: {error}")

    def _on_detections(self, message: Detection2DArray) -> None:
        found = messages.read_detections(message, self._mission.classes)
        self._unnoted.append((messages.nanoseconds(message.header.stamp), found))

    def _note_tracks(self) -> None:
        frames, self._unnoted = self._unnoted, []
        try:
            self._mission.note_frames(frames)
        except _STORAGE_ERRORS as error:
            self.report(ERROR, f"storing has stopped: {error}")

    def destroy_node(self) -> None:
        self._note_tracks()
        super().destroy_node()

    def _get_model(self, request: Any, response: Any) -> None:
        model = self._mission.model(request.version)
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
