"""Detection in a series of frames, which `detect` and the frame pipeline share."""

from dataclasses import dataclass

import numpy as np

from o2exp_ros.inference.detector import Detector, FeatureMaps, Floors
from o2exp_ros.perception.evidence import MIN_SCORE, Evidence
from o2exp_ros.perception.motion import Motion, MotionEstimator, thumbnail
from o2exp_ros.sources.images import is_image_name
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import Frame, size_of

_SHORTEST_FRAME_S = 0.001


@dataclass(frozen=True)
class FrameFeatures:
    """A frame after the first step."""

    maps: FeatureMaps  # of the frame at the detector's size, in whose pixels the later steps work
    small: np.ndarray
    motion: Motion  # since the last frame
    seconds: float  # likewise
    still: np.ndarray | None  # as it was given, to be tiled if it is large


class SequenceDetector:
    """Another thread may `prepare` the next frame while this one's `candidates` are found."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._motion, self._evidence = detector, MotionEstimator(), Evidence()
        self._previous_ns = 0

    def __call__(self, given: Frame, min_score: float | None = None) -> Detections:
        """As `Detector` gives them."""
        frame = self.prepare(given.bgr, given.stamp_ns, is_still=is_image_name(given.name))
        found = self._detector.decode(
            self.candidates(frame, self._detector.floors(min_score)), frame.maps.size_wh, min_score
        )
        return found.rescaled(frame.maps.size_wh, size_of(given.bgr))

    def prepare(self, bgr: np.ndarray, clock_ns: int, *, is_still: bool) -> FrameFeatures:
        """The half of the work that no update changes."""
        maps = self._detector.features(self._detector.fitted(bgr))
        small = thumbnail(maps.bgr)
        seconds = max((clock_ns - self._previous_ns) / 1e9, _SHORTEST_FRAME_S)
        self._previous_ns = clock_ns
        motion = self._motion(small, seconds, max(maps.size_wh), is_still=is_still)
        return FrameFeatures(maps, small, motion, seconds, bgr if is_still else None)

    def candidates(self, frame: FrameFeatures, floors: Floors) -> Detections:
        """With the evidence of the earlier frames in their scores."""
        found = self._detector.candidates(frame.maps, floors.lowered(named=MIN_SCORE), frame.still)
        return self._evidence(found, frame.motion, frame.seconds)
