"""The recorder, which `explore` and the graph share: all the rules for what a mission keeps of a frame."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from o2exp_ros.config.reading import flattened
from o2exp_ros.config.settings import Settings
from o2exp_ros.mission import recordings
from o2exp_ros.mission.actions import Now
from o2exp_ros.mission.gate import FrameGate, Skip
from o2exp_ros.mission.track_writer import Crop, TrackWriter
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.structures.observation import Observation, Source, SourceKind

_SAME_OBJECT_IOU = 0.5
_HELD = 2000  # crops, and tracks that are known again


class MissionRecorder:
    def __init__(self, mission: MissionWriter, settings: Settings, noted_settings: str = "") -> None:
        """`noted_settings` are stored with each recording: by default these, as JSON."""
        self.settings, self.skipping = settings, Skip.NONE
        self._mission, self._noted_settings = mission, noted_settings or json.dumps(flattened(settings))
        self._gate = FrameGate(mission)
        self._previous: Observation | None = None
        self._highest_track = 0
        self._stored_as: dict[int, int] = {}  # the mission's track, for one that the pipeline has found again
        self._crops: dict[int, Crop] = {}  # held until their tracks are recorded

    def first_free_track(self) -> int:
        """Where a pipeline that starts now begins to number its tracks."""
        return max(self._mission.first_free_track(), self._highest_track + 1)

    def now(self, clock_ns: int | None) -> Now:
        """`clock_ns` is the time by which live frames are stamped, unless that is simulated."""
        info, last = self._previous and self._previous.frame, self._mission.last_recording()
        if info:
            recording = recordings.recording_of(self._mission, info.source)
        else:
            recording = (
                last.id if last and last.kind != SourceKind.FILE and recordings.is_open(last) else None
            )
        is_played = clock_ns is None or (info and info.source.kind == SourceKind.FILE)
        stamp_ns = info.stamp_ns if info and is_played else clock_ns or 0
        return Now(recording or self._mission.next_recording(), stamp_ns)

    def record(self, observations: Sequence[Observation]) -> None:
        """All of them or none. Give it about a second's worth at a time: boxes are thinned to one a batch."""
        self._mission.samples.settings = self.settings.sample
        for source, batch in groupby(observations, lambda observation: observation.frame.source):
            with self._mission.transaction():
                written = self._record(source, batch)
            for track in written:
                self._crops.pop(track, None)
        for held in (self._crops, self._stored_as):
            for track in list(held)[:-_HELD]:
                del held[track]

    def _record(self, source: Source, batch: Iterable[Observation]) -> list[int]:
        mission, writer, stamps_ns = self._mission, TrackWriter(self._mission), []
        recording = recordings.recording_of(mission, source)
        for given in batch:
            self._highest_track = max(self._highest_track, int(given.found.tracks.max(initial=0)))
            self.skipping, frame = self._gate(given.frame, self.settings.sample), None
            if self.skipping != Skip.PLAYED_BEFORE:
                recording = recording or recordings.add_recording(mission, given.frame, self._noted_settings)
            elif (stored := recordings.stored_frame(mission, given.frame)) is not None:
                self._recognise(stored, given.found)
                if not recording and source.kind == SourceKind.FILE:
                    recording = recordings.take_over(mission, stored, given.frame)
            observation = self._renumbered(given)
            if recording and not self.skipping:
                frame = self._write(writer, recording, observation)
                stamps_ns.append(observation.frame.stamp_ns)
            self._hold_crops(observation, frame)
            self._previous = observation
        if recording:
            recordings.note_reading(mission, recording, source, stamps_ns)
        return writer.finish(self._crops)

    def _write(self, writer: TrackWriter, recording: int, observation: Observation) -> int:
        if observation.frame.source.kind != SourceKind.FILE:  # its numbers start again with its node
            number = recordings.next_number(self._mission, recording)
            observation = replace(observation, frame=replace(observation.frame, number=number))
        if observation.keyframe and not self.settings.sample.paused:
            self._mission.samples.add(observation.keyframe)
        if observation.portrait:
            writer.add_portrait(observation.portrait)
        return writer.add(recording, observation, self._previous, self.settings.camera)

    def _recognise(self, frame: int, found: Detections) -> None:
        """Match a stored frame's objects to their tracks, which then go on where the recording stopped."""
        tracks, xyxy = recordings.tracked_boxes(self._mission, frame)
        if len(found):
            for track, iou in zip(tracks.tolist(), box_iou(xyxy, found.xyxy), strict=True):
                if iou.max() > _SAME_OBJECT_IOU:
                    self._stored_as = {n: stored for n, stored in self._stored_as.items() if stored != track}
                    self._stored_as[int(found.tracks[iou.argmax()])] = track

    def _renumbered(self, observation: Observation) -> Observation:
        if not self._stored_as:
            return observation

        def renumber(table: Any) -> Any:
            return replace(
                table, tracks=np.array([self._stored_as.get(n, n) for n in table.tracks.tolist()], np.int64)
            )

        keyframe, portrait = (
            k and replace(k, samples=renumber(k.samples))
            for k in (observation.keyframe, observation.portrait)
        )
        found, views = renumber(observation.found), renumber(observation.views)
        return replace(observation, found=found, views=views, keyframe=keyframe, portrait=portrait)

    def _hold_crops(self, observation: Observation, frame: int | None) -> None:
        views = observation.views
        within = (views.xyxy - np.tile(views.windows[:, :2], 2)).tolist()
        for track, merit, xyxy, jpeg, embedding in zip(
            views.tracks.tolist(),
            views.merits.tolist(),
            within,
            observation.crops,
            views.embeddings,
            strict=True,
        ):
            self._crops[track] = Crop(merit, frame, xyxy, jpeg, observation.embedder, embedding)
