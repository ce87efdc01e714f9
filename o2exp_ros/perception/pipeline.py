"""The frame pipeline, which `explore` and the detector node share: detect, track, choose views, sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.embedders import TrunkEmbedder
from o2exp_ros.perception.best_view import BestViewSelector, CropBudget, crop_windows, cut_crops
from o2exp_ros.perception.motion import difference
from o2exp_ros.perception.portraits import PortraitSelector
from o2exp_ros.perception.sampling import make_keyframe
from o2exp_ros.perception.sequence import FrameFeatures, SequenceDetector
from o2exp_ros.perception.static_filter import StaticFilter
from o2exp_ros.perception.tracking import Tracker
from o2exp_ros.structures.classes import UNKNOWN, Origin
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.structures.observation import FrameInfo, Observation, Views
from o2exp_ros.structures.samples import Keyframe, Role

_MIN_CHANGE = 1.0  # grey levels; below this the picture is the last keyframe's again
_REFERENCE_ANIMALS = 4  # the least sure ones, which most resemble those that BSDet misses
_WEAK_SCORE, _MAX_WEAK, _WEAK_INTERVAL_NS = 0.1, 100, 10**9


@dataclass(frozen=True)
class PreparedFrame(FrameFeatures):
    info: FrameInfo


class Tracked(NamedTuple):
    """A frame after the second step."""

    frame: PreparedFrame
    candidates: Detections | None  # down to the weak ones, if those are to be noted in this frame
    found: Detections  # what is shown, and the fainter unknown objects that are sampled too


class FramePipeline:
    """Frames go through `prepare`, `track` and `observe`. Another thread may prepare the next meanwhile.

    Give it a detector whose classes are `as_trained`, so that no review changes what is recorded.
    """

    def __init__(self, detector: Detector, *, first_track: int) -> None:
        self.detector, self.budget = detector, CropBudget()
        self._sequence, self._tracker = SequenceDetector(detector), Tracker(first_track=first_track)
        self._static, self._views, self._portraits = StaticFilter(), BestViewSelector(), PortraitSelector()
        self._embedder, self._sample_embedder = TrunkEmbedder(detector), TrunkEmbedder(detector, turned=True)
        self._sampled = np.zeros((0, 0), np.uint8)
        self._sampled_ns = 0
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

    def prepare(self, info: FrameInfo, bgr: np.ndarray) -> PreparedFrame:
        features = self._sequence.prepare(bgr, info.clock_ns, is_still=bool(info.image))
        return PreparedFrame(**vars(features), info=info)

    def track(self, frame: PreparedFrame) -> Tracked:
        if weak := abs(frame.info.clock_ns - self._weak_ns) >= _WEAK_INTERVAL_NS:
            self._weak_ns = frame.info.clock_ns
        floors = self.detector.floors(None).lowered(unknown=self.detector.settings.sample.least_score)
        candidates = self._sequence.candidates(
            frame, floors.lowered(_WEAK_SCORE, _WEAK_SCORE) if weak else floors
        )
        found = self.detector.decode(candidates, frame.maps.size_wh, floors=floors)
        found = self._tracker.track(found, frame.motion, frame.seconds)
        return Tracked(frame, candidates if weak else None, found)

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
        if candidates is None:
            return found[:0]
        weak = self.detector.decode(candidates, frame.maps.size_wh, _WEAK_SCORE)
        is_shown = ((box_iou(weak.xyxy, found.xyxy) > 0.99) & (weak.labels[:, None] == found.labels)).any(1)
        return weak[~is_shown].best_first()[:_MAX_WEAK]

    def _sample(self, frame: PreparedFrame, found: Detections) -> Keyframe | None:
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
