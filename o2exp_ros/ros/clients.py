"""The other nodes' services, as blocking calls. Use them from a worker thread while the node spins."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rclpy.node import Node
from std_srvs.srv import Trigger

import o2exp_ros.msg as msg
import o2exp_ros.srv as srv
from o2exp_ros.mission.updates import Lesson, Result, Snapshot, TrackCrop
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.ros.conversions import (
    filled,
    keyframe_message,
    read_class,
    read_embeddings,
    read_lesson,
    read_samples,
    samples_message,
    with_embeddings,
)


class ServiceError(OSError):
    """A service is not there, did not answer, or refused."""


class Service:
    def __init__(
        self, node: Node, kind: Any, name: str, discovery_s: float = 10, answer_s: float = 30
    ) -> None:
        self._client, self._name = node.create_client(kind, name), name
        self._discovery_s, self._answer_s = discovery_s, answer_s

    def __call__(self, request: Any) -> Any:
        if not self._client.wait_for_service(self._discovery_s):
            raise ServiceError(f"no node offers {self._name}")
        answered = threading.Event()
        future = self._client.call_async(request)
        future.add_done_callback(lambda _: answered.set())
        if not answered.wait(self._answer_s):
            self._client.remove_pending_request(future)
            raise ServiceError(f"{self._name} did not answer")
        if getattr(future.result(), "error", ""):
            raise ServiceError(future.result().error)
        return future.result()


class RemoteMission:
    """The mission that `sample_buffer` owns, which may be on another host."""

    def __init__(self, node: Node) -> None:
        self._get_model = Service(node, srv.GetModel, "get_model")
        self._get_snapshot = Service(node, srv.GetSnapshot, "get_snapshot")
        self._get_frames = Service(node, srv.GetFrames, "get_frames")
        self._commit_update = Service(node, srv.CommitUpdate, "commit_update")
        self._get_lesson = Service(node, srv.GetLesson, "get_lesson")
        self._get_track_crops = Service(node, srv.GetTrackCrops, "get_track_crops")
        self._get_embeddings = Service(node, srv.GetEmbeddings, "get_embeddings")
        self._add_embeddings = Service(node, srv.AddEmbeddings, "add_embeddings")
        self._unpin = Service(node, Trigger, "unpin_samples")
        self.first_free_track = 0  # as of the last model fetched

    def model(self, version: int, *, without_exemplars: bool = False) -> ModelFile:
        answer = self._get_model(srv.GetModel.Request(version=version, without_exemplars=without_exemplars))
        self.first_free_track = answer.first_free_track
        return ModelFile.from_bytes(answer.data.tobytes(), f"model {version}")

    def lesson(self, number: int) -> Lesson:
        return read_lesson(self._get_lesson(srv.GetLesson.Request(id=number)), number)

    def pin(self) -> Snapshot:
        return self.snapshot(pin=True)

    def unpin(self) -> None:
        self._unpin(Trigger.Request())

    def snapshot(self, *, pin: bool = False) -> Snapshot:
        answer = self._get_snapshot(srv.GetSnapshot.Request(pin=pin))
        classes = tuple(map(read_class, answer.classes))
        return Snapshot(
            answer.model_version, answer.last_judged, read_samples(answer.samples), classes, answer.inherited
        )

    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]:
        answer = self._get_frames(srv.GetFrames.Request(keyframes=list(keyframes)))
        return {
            number: image.data.tobytes()
            for number, image in zip(answer.keyframes, answer.images, strict=True)
        }

    def crops_to_look_at(self, embedder: str, most: int) -> list[TrackCrop]:
        answer = self._get_track_crops(srv.GetTrackCrops.Request(embedder=embedder, most=most))
        rows = zip(answer.tracks, np.reshape(answer.xyxy, (-1, 4)), answer.crops, strict=True)
        return [TrackCrop(track, xyxy, crop.data.tobytes()) for track, xyxy, crop in rows]

    def embeddings(self, embedder: str) -> dict[int, np.ndarray]:
        return read_embeddings(self._get_embeddings(srv.GetEmbeddings.Request(embedder=embedder)))

    def add_embeddings(self, embedder: str, embeddings: Mapping[int, np.ndarray]) -> None:
        self._add_embeddings(with_embeddings(srv.AddEmbeddings.Request(embedder=embedder), embeddings))

    def commit(self, result: Result) -> int:
        request = srv.CommitUpdate.Request(
            parent_version=result.parent_version,
            judged=samples_message(result.judged),
            recognised=samples_message(result.recognised),
            taught=[keyframe_message(keyframe) for keyframe in result.taught],
            note=result.note,
            lesson=result.lesson,
            suggested=[
                msg.ClassInfo(id=label, suggestions=names) for label, names in result.suggestions.items()
            ],
        )
        return int(
            self._commit_update(filled(request, result.model.to_bytes() if result.model else b"")).version
        )
