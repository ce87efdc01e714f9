"""The loop on a recording: every frame, on the recording's own clock."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from functools import partial

from o2exp_ros.config.settings import Settings
from o2exp_ros.discovery.new_classes import label_samples
from o2exp_ros.geometry.camera import Camera
from o2exp_ros.geometry.vehicle import DepthGate
from o2exp_ros.inference.detector import Detector
from o2exp_ros.learning.update import Outcome, run_update
from o2exp_ros.mission.sightings import Sighted
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.perception.best_view import Portraitist
from o2exp_ros.perception.pipeline import FramePipeline
from o2exp_ros.structures.frame import Frame

_log = logging.getLogger(__name__)


def explore(frames: Iterable[Frame], mission: MissionWriter, settings: Settings) -> Iterator[Outcome]:
    """Yields the outcome of each update: one for each period, and one at the end."""
    engine = Detector(mission.newest_model(), settings.detect)
    observer = FramePipeline(engine, settings.sample, first_track=mission.first_free_track())
    update = partial(run_update, mission, partial(label_samples, settings=settings.cluster), settings)
    camera, portraitist, gate = Camera(settings.camera), Portraitist(), DepthGate()
    shallow = previous_ns = 0
    period_ns, due_ns = round(settings.learn.period * 1e9), None
    # A frame is known by all the pictures up to it, because many recordings begin with the same black.
    so_far = hashlib.blake2b(digest_size=16)
    for frame in frames:
        so_far.update(frame.bgr[::4, ::4].tobytes())
        if due_ns is None:
            due_ns = frame.stamp_ns + period_ns
        elif frame.stamp_ns >= due_ns:
            due_ns = frame.stamp_ns + period_ns
            outcome = update()
            if outcome.state == "learned":
                engine.swap(engine.prepare(mission.newest_update()))
            yield outcome
        if gate.is_shut(frame.stamp_ns, frame.vehicle.depth, settings.sample.least_depth):
            shallow += 1
            continue
        found = observer.observe(glance := observer.glance(frame))
        keyframe = observer.sample(glance, found)
        height, width = glance.frame.bgr.shape[:2]
        sighted = Sighted(frame.stamp_ns, found, (width, height), frame.vehicle, previous_ns)
        previous_ns = frame.stamp_ns
        if mission.note_frames([sighted], camera, so_far.digest()):
            if keyframe and not settings.sample.paused:
                mission.add_keyframe(keyframe)
            if portraits := portraitist.take(glance.frame, found):
                mission.add_portraits(portraits)
    if shallow:
        _log.warning("%d frames were left out: the vehicle was above sample.least_depth", shallow)
    yield update()
