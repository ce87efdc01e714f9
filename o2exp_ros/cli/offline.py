"""The loop on a recording: every frame, on the recording's own clock."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from o2exp_ros.config.settings import Settings
from o2exp_ros.discovery.new_classes import label_samples
from o2exp_ros.inference.detector import Detector
from o2exp_ros.learning.second_look import second_look
from o2exp_ros.learning.teaching import learn_lesson
from o2exp_ros.learning.update import Outcome, State, attempt, run_update
from o2exp_ros.mission.gate import FrameGate, Skip
from o2exp_ros.mission.lessons import waiting_lessons
from o2exp_ros.mission.recorder import MissionRecorder
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.perception.pipeline import FramePipeline
from o2exp_ros.structures.classes import as_trained
from o2exp_ros.structures.observation import FrameInfo, Observation

_log = logging.getLogger(__name__)

_BATCH_NS, _BATCH_FRAMES = 10**9, 120
_LEAD_IN = 120  # frames that were counted before, which are seen again so that their tracks can go on


class _Exploration:
    def __init__(self, mission: MissionWriter, settings: Settings) -> None:
        self._mission, self._settings = mission, settings
        self._recorder = MissionRecorder(mission, settings)
        model = mission.newest_model()
        self.detector = Detector(replace(model, classes=as_trained(model.classes)), settings)
        self._pipeline = FramePipeline(self.detector, first_track=self._recorder.first_free_track())
        self._look = second_look(settings.look)
        self._batch: list[Observation] = []

    def see(self, info: FrameInfo, bgr: np.ndarray) -> None:
        if self._batch and (
            info.clock_ns - self._batch[0].frame.clock_ns >= _BATCH_NS or len(self._batch) >= _BATCH_FRAMES
        ):
            self.flush()
        self._batch.append(self._pipeline(info, bgr))

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        self._recorder.record(batch)

    def _adopt(self, outcome: Outcome) -> Outcome:
        if outcome.state == State.LEARNED:
            update = self._mission.newest_update()
            self.detector.swap(self.detector.prepare(update.with_classes(as_trained(update.classes))))
        return outcome

    def learn_lessons(self) -> Iterator[Outcome]:
        for number in waiting_lessons(self._mission):
            yield self._adopt(attempt(partial(learn_lesson, number, self._mission, self._settings)))

    def update(self) -> Outcome:
        self.flush()
        cluster = partial(label_samples, settings=self._settings.cluster)
        return self._adopt(run_update(self._mission, cluster, self._settings, self._look))


def explore(
    frames: Iterable[tuple[FrameInfo, np.ndarray]], mission: MissionWriter, settings: Settings
) -> Iterator[Outcome]:
    """Yields the outcome of each update: of lessons that wait, one for each period, and one at the end."""
    exploration, gate, skipped = _Exploration(mission, settings), FrameGate(mission), Counter[Skip]()
    yield from exploration.learn_lessons()
    period_ns, due_ns = round(settings.learn.period * 1e9), None
    lead_in: deque[tuple[FrameInfo, np.ndarray]] = deque(maxlen=_LEAD_IN)
    for info, bgr in frames:
        skipped[reason := gate(info, settings.sample)] += 1
        if due_ns is None or info.stamp_ns >= due_ns:
            if due_ns is not None and reason != Skip.PLAYED_BEFORE:
                yield exploration.update()
            due_ns = info.stamp_ns + period_ns
        if reason == Skip.PLAYED_BEFORE:
            lead_in.append((info, exploration.detector.fitted(bgr)))
        elif reason == Skip.NONE:
            while lead_in:
                exploration.see(*lead_in.popleft())
            exploration.see(info, bgr)
    if count := skipped[Skip.SHALLOW]:
        _log.warning("%d frames were left out: the vehicle was above sample.least_depth", count)
    if count := skipped[Skip.PLAYED_BEFORE]:
        _log.warning("%d frames had been counted before, and were not counted again", count)
    yield exploration.update()
