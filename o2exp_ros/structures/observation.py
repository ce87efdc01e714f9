"""What a source says of a frame, and what the frame pipeline hands to the mission's recorder."""

from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from o2exp_ros.geometry.camera import Calibration
from o2exp_ros.geometry.vehicle import NO_TELEMETRY, VehicleState
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.samples import Keyframe
from o2exp_ros.structures.table import Table


class SourceKind(StrEnum):
    FILE = auto()  # a video, a folder or a bag
    STREAM = auto()
    TOPIC = auto()


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    name: str
    key: str  # the same whenever this source is read; for a file, whatever it is called
    location: str  # its path, or its address without a password
    options: str = ""  # a file's exact path and how it is played, as JSON
    start_ns: int = 0  # a file's first stamp


@dataclass(frozen=True)
class FrameInfo:
    source: Source
    number: int  # from 0, counting the frames that the detector drops too
    stamp_ns: int  # the time at which the mission notes it
    clock_ns: int  # the camera's own time, from which durations are taken
    period_ns: int  # the usual time between the source's frames
    fingerprint: bytes  # by which the frame is known when it comes again
    size_wh: tuple[int, int]  # of the source's picture
    image: str = ""  # a still's file name
    vehicle: VehicleState = NO_TELEMETRY
    calibration: Calibration | None = None
    lineage: bytes = b""  # of all of a file's pictures up to this one, by which earlier formats knew it


@dataclass(frozen=True)
class Views(Table):
    """The objects of which a frame has the best view so far."""

    tracks: np.ndarray  # (N,) int64
    merits: np.ndarray  # (N,) float32; the higher, the better the view
    xyxy: np.ndarray  # (N, 4) float32, in the source's pixels
    windows: np.ndarray  # (N, 4) int64: the part of the source's picture that is the crop
    embeddings: np.ndarray  # (N, D) float32


@dataclass(frozen=True)
class Observation:
    """Boxes are in the source's pixels, and classes as the model has them, before any review."""

    frame: FrameInfo
    found: Detections  # what is shown or may be sampled, tracked
    weak: Detections  # now and then, what scores too low to be shown
    views: Views
    embedder: str  # the id of the one that made the views' embeddings
    crops: tuple[bytes, ...] = ()  # a JPEG for each view
    keyframe: Keyframe | None = None
    portrait: Keyframe | None = None
