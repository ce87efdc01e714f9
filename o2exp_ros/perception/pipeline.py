"""The frame pipeline, which `explore` and the detector node share: detect, track, choose views, sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from o2exp_ros.inference.detector import Candidates, Detector, FeatureMaps
from o2exp_ros.inference.embedders import TrunkEmbedder
from o2exp_ros.perception.best_view import BestViewSelector, CropBudget, crop_windows, cut_crops
from o2exp_ros.perception.motion import Motion, MotionEstimator, difference, thumbnail
from o2exp_ros.perception.portraits import PortraitSelector
from o2exp_ros.perception.sampling import make_keyframe
from o2exp_ros.perception.static_filter import StaticFilter
from o2exp_ros.perception.tracking import Tracker
from o2exp_ros.structures.classes import UNKNOWN, Origin
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.structures.observation import FrameInfo, Observation, Views
from o2exp_ros.structures.samples import Keyframe, Role

_MIN_CHANGE = 1.0  # grey levels; below this the picture is the last keyframe's again
_REFERENCE_ANIMALS = 4  # the least sure ones, which most resemble those that BSDet misses
_SHORTEST_FRAME_S = 0.001
_WEAK_SCORE, _MAX_WEAK, _WEAK_INTERVAL_NS = 0.1, 100, 10**9


@dataclass(frozen=True)
class FrameFeatures:
    """A frame after the first step."""

    info: FrameInfo
    maps: FeatureMaps  # of the frame at the detector's size, in whose pixels the pipeline works
    small: np.ndarray
    motion: Motion  # since the last frame
    seconds: float  # likewise


class Tracked(NamedTuple):
    """A frame after the second."""

    frame: FrameFeatures
    candidates: Candidates
    found: Detections


class FramePipeline:
    """Frames go through `prepare`, `track` and `observe`. Another thread may prepare the next meanwhile.

    Give it a detector whose classes are `as_trained`, so that no review changes what is recorded.
    """

    def __init__(self, detector: Detector, *, first_track: int) -> None:
        self.detector, self.budget = detector, CropBudget()
        self._motion, self._tracker = MotionEstimator(), Tracker(first_track=first_track)
        self._static, self._views, self._portraits = StaticFilter(), BestViewSelector(), PortraitSelector()
        self._embedder, self._sample_embedder = TrunkEmbedder(detector), TrunkEmbedder(detector, turned=True)
        self._sampled = np.zeros((0, 0), np.uint8)
        self._previous_ns = self._sampled_ns = 0
        self._weak_ns = -_WEAK_INTERVAL_NS
        self._rng = np.random.default_rng(0)

    def __call__(self, info: FrameInfo, bgr: np.ndarray) -> Observation:
        """All the steps."""
        observation = self.observe(self.track(self.prepare(info, bgr)))
        crops = cut_crops(bgr, info.size_wh, observation.views.windows, self.budget.quality)
        return self.budget.with_crops(observation, crops)

    def warm_up(self, size_wh: tuple[int, int]) -> None:
        """Compile for frames of this shape now, and not when the first one comes."""
        maps = self.detector.features(np.zeros((*size_wh[::-1], 3), np.uint8))
        self._sample_embedder(maps, self.detector(maps, 0).xyxy)

    def prepare(self, info: FrameInfo, bgr: np.ndarray) -> FrameFeatures:
        """The half of the work that no update changes."""
        maps = self.detector.features(self.detector.fitted(bgr))
        small, seconds = (
            thumbnail(maps.bgr),
            max((info.clock_ns - self._previous_ns) / 1e9, _SHORTEST_FRAME_S),
        )
        self._previous_ns = info.clock_ns
        motion = self._motion(small, seconds, max(maps.size_wh), is_still=bool(info.image))
        return FrameFeatures(info, maps, small, motion, seconds)

    def track(self, frame: FrameFeatures) -> Tracked:
        found = self.detector.decode(frame.maps, candidates := self.detector.candidates(frame.maps))
        return Tracked(frame, candidates, self._tracker.track(found, frame.motion, frame.seconds))

    def observe(self, tracked: Tracked) -> Observation:
        """All that the mission keeps of the frame, but for the crops."""
        frame, _, found = tracked
        info, sizes = frame.info, (frame.maps.size_wh, frame.info.size_wh)
        self._static.follow(frame.maps.bgr, frame.motion.affine)
        self._views.keep_only(self._tracker.open_tracks)
        best, merits = self._views.select(found, frame.maps.size_wh, info.clock_ns)
        embeddings = self._embedder(frame.maps, best.xyxy) if len(best) else best.xyxy[:, :0]
        xyxy = best.rescaled(*sizes).xyxy
        return Observation(
            frame=info,
            found=found.rescaled(*sizes),
            weak=self._weak(tracked).rescaled(*sizes),
            views=Views(best.tracks, merits, xyxy, crop_windows(xyxy, info.size_wh), embeddings),
            embedder=self._embedder.id,
            keyframe=self._sample(frame, found),
            portrait=self._portraits.take(frame.maps.bgr, info.stamp_ns, found),
        )

    def _weak(self, tracked: Tracked) -> Detections:
        frame, candidates, found = tracked
        if abs(frame.info.clock_ns - self._weak_ns) < _WEAK_INTERVAL_NS:
            return found[:0]
        self._weak_ns, weak = frame.info.clock_ns, self.detector.decode(frame.maps, candidates, _WEAK_SCORE)
        is_shown = ((box_iou(weak.xyxy, found.xyxy) > 0.99) & (weak.labels[:, None] == found.labels)).any(1)
        return weak[~is_shown].best_first()[:_MAX_WEAK]

    def _sample(self, frame: FrameFeatures, found: Detections) -> Keyframe | None:
        """A keyframe, if one is due and the frame has samples. That takes another pass of the trunk."""
        settings, motion = self.detector.settings.sample, frame.motion
        recent = 0 < frame.info.clock_ns - self._sampled_ns < settings.interval * 1e9
        if (
            motion.blind
            or (recent and motion.affine is not None)
            or difference(self._sampled, frame.small) < _MIN_CHANGE
        ):
            return None
        # An animal cut by the frame's edge would be learned, and clustered, as half an animal.
        whole = found.is_whole(frame.maps.size_wh)
        if len(unknown := found[(found.labels == UNKNOWN) & whole]):
            unknown = unknown[~self._static.among(unknown.xyxy)][: settings.per_frame]
        if not len(unknown):
            return None
        self._sampled, self._sampled_ns = frame.small, frame.info.clock_ns
        base = [info.id for info in self.detector.classes if info.origin == Origin.BASE]
        sampled = Detections.joined(
            [unknown, found[np.isin(found.labels, base) & whole][-_REFERENCE_ANIMALS:]]
        )
        roles = np.where(sampled.labels == UNKNOWN, Role.OBJECT, Role.REFERENCE)
        return make_keyframe(
            self._sample_embedder,
            frame.maps,
            sampled,
            found.xyxy,
            self._rng,
            roles=roles,
            stamp_ns=frame.info.stamp_ns,
        )
