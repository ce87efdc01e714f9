"""`sample_buffer`: owns the mission folder, and serves it to the other nodes and to review."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rclpy.parameter import Parameter
from std_srvs.srv import SetBool

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import release_memory
from o2exp_ros.mission.actions import act
from o2exp_ros.mission.creation import dated_folder
from o2exp_ros.mission.updates import Result
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.ros import conversions
from o2exp_ros.ros.claim import claim
from o2exp_ros.ros.graph_node import LATCHED, OK, WARN, GraphNode, run_node
from o2exp_ros.ros.logbook import STORAGE_ERRORS, Logbook

_COUNTING_SHARE = 0.01  # of a core


class SampleBuffer(GraphNode):
    def __init__(self) -> None:
        super().__init__("sample_buffer")
        self._claim = claim(self.get_namespace())
        folder = str(self.parameter("mission", "", "The mission folder; by default a new dated one"))
        model = str(
            self.parameter("model", "", "What a new mission begins from; by default the shipped model")
        )
        self._mission = MissionWriter(
            Path(folder or dated_folder()), Path(model) if model else None, self.settings.sample
        )
        with suppress(*STORAGE_ERRORS):  # where commands can find the mission's writer
            self._mission.note_facts(namespace=self.get_namespace(), domain=str(self.context.get_domain_id()))
        self.report(OK, f"the mission is {self._mission.folder.resolve()}")
        self._logbook = Logbook(self, self._mission)

        self.create_service(SetBool, "pause_sampling", self._pause)
        self._serve(srv.GetModel, "get_model", self._get_model)
        self._serve(srv.GetSnapshot, "get_snapshot", self._get_snapshot)
        self._serve(srv.GetFrames, "get_frames", self._get_frames)
        self._serve(srv.CommitUpdate, "commit_update", self._commit_update)
        self._serve(srv.Review, "review", self._review)
        self._classes = self.create_publisher(msg.ClassList, "classes", LATCHED)
        self._published = None
        self._publish_classes()
        self._next_count = 0.0
        self.every(2.0, self._recount)
        self.every(0.5, self._report_pause)
        self.every(10.0, release_memory)

    def destroy_node(self) -> None:
        self._logbook.flush()
        super().destroy_node()

    def _serve(self, kind: Any, name: str, fill: Callable[[Any, Any], None]) -> None:
        def answer(request: Any, response: Any) -> Any:
            self._logbook.flush()
            try:
                fill(request, response)
            except (InputError, *STORAGE_ERRORS) as error:
                response.error = str(error)
            return response

        self.create_service(kind, name, answer)

    def _recount(self) -> None:
        """Counting goes through every track, so a long dive does it less often."""
        if time.monotonic() >= self._next_count:
            start = time.thread_time()
            self._publish_classes()
            self._next_count = time.monotonic() + (time.thread_time() - start) / _COUNTING_SHARE

    def _publish_classes(self) -> None:
        classes = self._logbook.classes = self._mission.classes()
        message = msg.ClassList(model_version=self._mission.version())
        for info, count in zip(classes, self._mission.class_counts(classes), strict=True):
            (message.classes if info.fate is None else message.withdrawn).append(
                conversions.class_message(info, count)
            )
        if message != self._published:
            self._classes.publish(message)
            self._published = message

    def _pause(self, request: Any, response: Any) -> Any:
        self.set_parameters([Parameter("sample.paused", value=request.data)])
        response.success, response.message = True, "paused" if request.data else "resumed"
        return response

    def _report_pause(self) -> None:
        self.values["paused"] = str(self.settings.sample.paused).lower()
        self.report(WARN, "sampling is paused" * self.settings.sample.paused, "pause")

    def _review(self, request: Any, response: Any) -> None:
        if request.mission and os.path.realpath(request.mission) != os.path.realpath(self._mission.folder):
            raise InputError(f"{request.mission}: another o2exp process is writing to this mission")
        response.message = act(
            self._mission, request.action, request.arguments, self.get_clock().now().nanoseconds
        )
        self._publish_classes()

    def _get_model(self, request: Any, response: Any) -> None:
        try:
            model = self._mission.model(request.version)
        except InputError:
            self._mission.recover()  # `classes` then names a version that can be had
            self._publish_classes()
            raise
        conversions.filled(
            response, (model.without_exemplars() if request.without_exemplars else model).to_bytes()
        )
        response.first_free_track = self._mission.first_free_track()

    def _get_snapshot(self, _: Any, response: Any) -> None:
        snapshot = self._mission.snapshot()
        response.model_version, response.last_judged = snapshot.model_version, snapshot.last_judged
        response.samples = conversions.samples_message(snapshot.samples)
        response.classes = [conversions.class_message(info) for info in snapshot.classes]

    def _get_frames(self, request: Any, response: Any) -> None:
        frames = self._mission.frames(request.keyframes)
        response.keyframes, response.images = (
            list(frames),
            [conversions.jpeg_message(jpeg) for jpeg in frames.values()],
        )

    def _commit_update(self, request: Any, response: Any) -> None:
        update = ModelFile.from_bytes(request.data.tobytes(), "the update") if request.data else None
        judged, recognised = map(conversions.read_samples, (request.judged, request.recognised))
        taught = [conversions.read_keyframe(keyframe) for keyframe in request.taught]
        result = Result(request.parent_version, update, judged, recognised, taught, request.note)
        response.version = self._mission.commit(result)
        self._publish_classes()


def main() -> None:
    run_node(SampleBuffer)


if __name__ == "__main__":
    main()
