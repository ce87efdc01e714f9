"""The frame path: detect, track, and now and then take samples."""

from dataclasses import dataclass, replace

import numpy as np

from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.inference.backend import Features
from o2exp_ros.inference.detector import Detector
from o2exp_ros.perception.motion import difference, scene_motion, thumbnail
from o2exp_ros.perception.sampling import make_keyframe
from o2exp_ros.perception.static_filter import StaticFilter, read_mask
from o2exp_ros.perception.tracking import Tracker
from o2exp_ros.structures.classes import FAMILIAR, UNKNOWN
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import Frame
from o2exp_ros.structures.samples import Keyframe

_MIN_CHANGE = 1.0  # grey levels; below this the picture is the last keyframe's again
_FAMILIAR_ANIMALS = 4  # the least sure ones, which most resemble those that BSDet misses
_SHORTEST_FRAME_S = 0.01  # so that lost tracks end even while the clock stands still


@dataclass(frozen=True)
class Glance:
    """A frame after the first step."""

    frame: Frame  # at the detector's size
    original: np.ndarray
    maps: Features
    small: np.ndarray
    motion: np.ndarray | None  # since the last frame
    seconds: float  # likewise


class FramePipeline:
    """Frames go through `glance`, `observe` and `sample`. Another thread may glance at the next meanwhile."""

    def __init__(self, engine: Detector, settings: SampleSettings, *, first_track: int) -> None:
        self.engine = engine
        self.settings = settings
        self._tracker = Tracker(first_track=first_track)
        self._previous = self._sampled = np.zeros((0, 0), np.uint8)
        self._previous_ns = self._sampled_ns = 0
        self._fixtures = StaticFilter()
        self._rng = np.random.default_rng(0)

    def glance(self, frame: Frame) -> Glance:
        """The half of the work that no update changes."""
        bgr = self.engine.fitted(frame.bgr)
        small = thumbnail(bgr)
        motion = scene_motion(self._previous, small, max(bgr.shape[:2]))
        seconds = max((frame.stamp_ns - self._previous_ns) / 1e9, _SHORTEST_FRAME_S)
        self._previous, self._previous_ns = small, frame.stamp_ns
        return Glance(replace(frame, bgr=bgr), frame.bgr, self.engine.maps(bgr), small, motion, seconds)

    def observe(self, glance: Glance) -> Detections:
        """The confident detections, tracked, in the pixels of the detector's size."""
        size_hw = glance.frame.bgr.shape[:2]
        found = self.engine.sightings(glance.maps, size_hw)
        if mask := read_mask(self.settings.mask):
            found = found[~mask.hides(found.xyxy, size_hw[::-1])]
        self._fixtures.follow(glance.frame.bgr, glance.motion)
        return self._tracker.track(found, glance.motion, glance.seconds)

    def sample(self, glance: Glance, found: Detections) -> Keyframe | None:
        """A keyframe, if one is due and the frame has samples. That takes another pass of the trunk."""
        # A clock that stands still or runs backwards is no reason to wait.
        recent = 0 < glance.frame.stamp_ns - self._sampled_ns < self.settings.interval * 1e9
        if (recent and glance.motion is not None) or difference(self._sampled, glance.small) < _MIN_CHANGE:
            return None
        if (keyframe := self._keyframe(glance, found)) is not None:
            self._sampled, self._sampled_ns = glance.small, glance.frame.stamp_ns
        return keyframe

    def _keyframe(self, glance: Glance, found: Detections) -> Keyframe | None:
        frame = glance.frame
        # An animal cut by the frame's edge would be learned, and clustered, as half an animal.
        whole = found.is_whole(frame.bgr)
        unknown = found[(found.labels == UNKNOWN) & whole]
        if len(unknown):
            unknown = unknown[~self._fixtures.among(unknown.xyxy)][: self.settings.per_frame]
        if not len(unknown):
            return None

        base = [info.id for info in self.engine.classes if info.origin == "base"]
        familiar = found[np.isin(found.labels, base) & whole][-_FAMILIAR_ANIMALS:]
        familiar = replace(familiar, labels=np.full(len(familiar), FAMILIAR))
        sampled = Detections.joined([unknown, familiar])
        return make_keyframe(self.engine, frame, glance.maps, sampled, found.xyxy, self._rng)
