"""`sample_buffer`: owns the mission folder, and serves it to the other nodes and to review."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rclpy.parameter import Parameter
from std_msgs.msg import Int64MultiArray
from std_srvs.srv import SetBool, Trigger

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.process import release_memory
from o2exp_ros.config.settings import ModelSettings
from o2exp_ros.learning.shots import lesson_shots
from o2exp_ros.mission.actions import Now, Request, act
from o2exp_ros.mission.animals import class_counts
from o2exp_ros.mission.creation import dated_folder
from o2exp_ros.mission.database import naming_database
from o2exp_ros.mission.gate import Skip
from o2exp_ros.mission.lessons import waiting_lessons
from o2exp_ros.mission.recorder import MissionRecorder
from o2exp_ros.mission.updates import Result
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.ros import conversions
from o2exp_ros.ros.claim import claim
from o2exp_ros.ros.graph_node import LATCHED, OK, REPLAYED, WARN, GraphNode, run_node
from o2exp_ros.ros.subscriptions import inbox, waiting
from o2exp_ros.sources.files import as_unicode, in_words
from o2exp_ros.structures.classes import Status

_RECORDING_S = 1.0  # a laptop's disk cannot commit every frame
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
        with suppress(OSError):  # where commands can find the mission's writer
            self._mission.note_facts(namespace=self.get_namespace(), domain=str(self.context.get_domain_id()))
        self.report(OK, f"the mission is {self._mission.folder.resolve()}")
        noted = str(
            self.parameter("all_settings", "", "Every node's settings as JSON, to store with a recording")
        )
        self._recorder = MissionRecorder(self._mission, self.settings, noted)
        self._observations = inbox(self, msg.Observation, "observations", REPLAYED)
        self.every(_RECORDING_S, self._record)

        self.create_service(SetBool, "pause_sampling", self._pause)
        self._serve(srv.GetModel, "get_model", self._get_model)
        self._serve(srv.GetSnapshot, "get_snapshot", self._get_snapshot)
        self._serve(srv.GetFrames, "get_frames", self._get_frames)
        self._serve(srv.GetTrackCrops, "get_track_crops", self._get_track_crops)
        self._serve(srv.GetEmbeddings, "get_embeddings", self._get_embeddings)
        self._serve(srv.AddEmbeddings, "add_embeddings", self._add_embeddings)
        self._serve(srv.CommitUpdate, "commit_update", self._commit_update)
        self._serve(srv.Review, "review", self._review)
        self._classes = self.create_publisher(msg.ClassList, "classes", LATCHED)
        self._serve(srv.Teach, "teach", self._teach)
        self._serve(srv.GetLesson, "get_lesson", self._get_lesson)
        self.create_service(Trigger, "unpin_samples", self._unpin)
        self._lessons = self.create_publisher(Int64MultiArray, "lessons", LATCHED)
        self._publish_lessons()
        self._published = None
        self._publish_classes()
        self._next_count = 0.0
        self.every(2.0, self._recount)
        self.every(0.5, self._report_state)
        self.every(10.0, release_memory)

    def destroy_node(self) -> None:
        self._record()
        self._mission.close()
        super().destroy_node()

    def _record(self) -> None:
        self._recorder.settings = self.settings
        if not (
            observations := [conversions.read_observation(message) for message in waiting(self._observations)]
        ):
            return
        try:
            self._recorder.record(observations)
            self.report_storing("the mission", "")
        except OSError as error:
            self.report_storing("the mission", in_words(error))
        depth = self.settings.sample.least_depth
        reason = self.values["skipping"] = {
            Skip.NONE: "",
            Skip.SHALLOW: f"sampling and counting wait until the vehicle is {depth:g} m deep",
            Skip.PLAYED_BEFORE: "these frames have been played before, and are not sampled or counted again",
        }[self._recorder.skipping]
        self.report(OK, reason, "skipping", msg.Condition.SKIPPING)

    def _now(self) -> Now:
        return self._recorder.now(None if self.on_sim_time else self.get_clock().now().nanoseconds)

    def _serve(self, kind: Any, name: str, fill: Callable[[Any, Any], None]) -> None:
        def answer(request: Any, response: Any) -> Any:
            self._record()
            try:
                with naming_database(self._mission.folder):
                    fill(request, response)
            except (InputError, OSError) as error:
                response.error = as_unicode(in_words(error))
            return response

        self.create_service(kind, name, answer)

    def _recount(self) -> None:
        """Counting goes through every track, so a long dive does it less often."""
        if time.monotonic() >= self._next_count:
            start = time.thread_time()
            self._publish_classes()
            self._next_count = time.monotonic() + (time.thread_time() - start) / _COUNTING_SHARE

    def _publish_classes(self) -> None:
        classes = self._mission.classes()
        message = msg.ClassList(model_version=self._mission.version())
        for info, count in zip(classes, class_counts(self._mission), strict=True):
            (message.classes if info.status == Status.ACTIVE else message.withdrawn).append(
                conversions.class_message(info, count.tracks)
            )
        if message != self._published:
            self._classes.publish(message)
            self._published = message

    def _pause(self, request: Any, response: Any) -> Any:
        self.set_parameters([Parameter("sample.paused", value=request.data)])
        response.success, response.message = True, "paused" if request.data else "resumed"
        return response

    def _report_state(self) -> None:
        self.state.paused, self.state.recording = self.settings.sample.paused, self._now().recording
        self.values["paused"] = str(self.settings.sample.paused).lower()
        self.report(WARN, "sampling is paused" * self.settings.sample.paused, "pause")

    def _review(self, request: Any, response: Any) -> None:
        if request.mission and os.path.realpath(request.mission) != os.path.realpath(self._mission.folder):
            raise InputError(f"{request.mission}: another o2exp process is writing to this mission")
        response.message = act(
            self._mission,
            Request(request.action, request.arguments, request.recording, request.author),
            self._now(),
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
        response.first_free_track = self._recorder.first_free_track()

    def _get_snapshot(self, request: Any, response: Any) -> None:
        snapshot = self._mission.pin() if request.pin else self._mission.snapshot()
        response.model_version, response.last_judged = snapshot.model_version, snapshot.last_judged
        response.inherited = list(snapshot.inherited)
        response.samples = conversions.samples_message(snapshot.samples)
        response.classes = [conversions.class_message(info) for info in snapshot.classes]

    def _get_frames(self, request: Any, response: Any) -> None:
        frames = self._mission.frames(request.keyframes)
        response.keyframes, response.images = (
            list(frames),
            [conversions.jpeg_message(jpeg) for jpeg in frames.values()],
        )

    def _get_track_crops(self, request: Any, response: Any) -> None:
        for track, xyxy, jpeg in self._mission.crops_to_look_at(request.embedder, request.most):
            response.tracks.append(track)
            response.xyxy.extend(xyxy)
            response.crops.append(conversions.jpeg_message(jpeg))

    def _get_embeddings(self, request: Any, response: Any) -> None:
        conversions.with_embeddings(response, self._mission.embeddings(request.embedder))

    def _add_embeddings(self, request: Any, _: Any) -> None:
        self._mission.add_embeddings(request.embedder, conversions.read_embeddings(request))

    def _commit_update(self, request: Any, response: Any) -> None:
        update = ModelFile.from_bytes(request.data.tobytes(), "the update") if request.data else None
        judged, recognised = map(conversions.read_samples, (request.judged, request.recognised))
        taught = [conversions.read_keyframe(keyframe) for keyframe in request.taught]
        suggestions = {info.id: list(info.suggestions) for info in request.suggested}
        result = Result(
            request.parent_version,
            update,
            judged,
            recognised,
            taught,
            request.note,
            request.lesson,
            suggestions,
        )
        response.version = self._mission.commit(result)
        self._publish_classes()
        self._publish_lessons()

    def _unpin(self, _: Any, response: Any) -> Any:
        with suppress(OSError):
            self._mission.unpin()
            response.success = True
        return response

    def _publish_lessons(self) -> None:
        self._lessons.publish(Int64MultiArray(data=waiting_lessons(self._mission)))

    def _teach(self, request: Any, _: Any) -> None:
        lesson_shots(
            lesson := conversions.read_lesson(request), self._mission.classes(), ModelSettings.input_size
        )  # to refuse it now
        self._mission.add_lesson(lesson, request.author)
        self._publish_lessons()

    def _get_lesson(self, request: Any, response: Any) -> None:
        self._publish_lessons()
        lesson = self._mission.lesson(request.id)
        conversions.filled(response.image, lesson.image)
        response.xyxy, response.names = lesson.xyxy.ravel().tolist(), lesson.names


def main() -> None:
    run_node(SampleBuffer)


if __name__ == "__main__":
    main()
