"""The frame path: detect, track, and now and then take samples."""

from dataclasses import replace

import numpy as np

from o2exp_ros.classes import FAMILIAR, UNKNOWN
from o2exp_ros.detections import Detections
from o2exp_ros.exploration.motion import difference, scene_motion, thumbnail
from o2exp_ros.exploration.sampling import make_keyframe
from o2exp_ros.exploration.tracking import Tracker
from o2exp_ros.frame import Frame
from o2exp_ros.model.trunk import Maps
from o2exp_ros.runtime.engine import Engine
from o2exp_ros.samples import Keyframe
from o2exp_ros.settings import SampleSettings

_LEAST_CHANGE = 1.0  # grey levels; below this the picture is the last keyframe's again
_FAMILIAR_ANIMALS = 4  # the least sure ones, which most resemble those that BSDet misses
_EDGE = 2  # pixels


class Observer:
    def __init__(self, engine: Engine, settings: SampleSettings, *, first_track: int) -> None:
        self.engine = engine
        self._settings = settings
        self._tracker = Tracker(first_track=first_track)
        self._previous = self._sampled = np.zeros((0, 0), np.uint8)
        self._sampled_ns = 0
        self._rng = np.random.default_rng(0)

    def observe(self, frame: Frame) -> tuple[Detections, Keyframe | None]:
        """The frame's confident detections, in its own pixels, and a keyframe if it gave samples."""
        bgr = self.engine.fitted(frame.bgr)
        maps = self.engine.maps(bgr)
        small = thumbnail(bgr)
        motion = scene_motion(self._previous, small, max(bgr.shape[:2]))
        self._previous = small
        found = self._tracker.track(self.engine.confident(self.engine.detect(maps, bgr.shape[:2])), motion)

        # A clock that stands still or runs backwards is no reason to wait.
        due = motion is None or not 0 < frame.stamp_ns - self._sampled_ns < self._settings.interval * 1e9
        keyframe = None
        if due and difference(self._sampled, small) >= _LEAST_CHANGE:
            keyframe = self._keyframe(replace(frame, bgr=bgr), maps, found)
        if keyframe is not None:
            self._sampled, self._sampled_ns = small, frame.stamp_ns
        return found.rescaled(bgr, frame.bgr), keyframe

    def _keyframe(self, frame: Frame, maps: Maps, found: Detections) -> Keyframe | None:
        # An animal cut by the frame's edge would be learned, and clustered, as half an animal.
        size_wh = np.array(frame.bgr.shape[1::-1])
        whole = (found.xyxy[:, :2] > _EDGE).all(1) & (found.xyxy[:, 2:] < size_wh - _EDGE).all(1)
        unknown = found[(found.labels == UNKNOWN) & whole][: self._settings.per_frame]
        if not len(unknown):
            return None

        base = [info.id for info in self.engine.classes if info.origin == "base"]
        familiar = found[np.isin(found.labels, base) & whole][-_FAMILIAR_ANIMALS:]
        familiar = replace(familiar, labels=np.full(len(familiar), FAMILIAR))
        sampled = Detections.joined([unknown, familiar])
        return make_keyframe(self.engine, frame, maps, sampled, found.xyxy, self._rng)
