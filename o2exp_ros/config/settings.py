"""Every setting, defined once. The YAML keys, ROS parameters and reference page follow from these."""

from dataclasses import dataclass, field
from typing import Any


def setting(
    default: Any,
    about: str,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    *,
    fixed: bool = False,
) -> Any:
    """A setting that is `fixed` cannot be changed while its node runs."""
    facts = {"about": about, "low": low, "high": high, "choices": choices, "fixed": fixed}
    return field(default=default, metadata=facts)


@dataclass(frozen=True)
class ModelSettings:
    """The architecture. `train` reads it and stores it in the model."""

    backbone: str = setting("mobilenetv3_large_100.ra_in1k", "The timm feature backbone")
    input_size: int = setting(576, "Frames are scaled to this longer side, in pixels", 64, 2048)
    neck_width: int = setting(64, "Channels of each detector's neck", 8, 512)
    head_width: int = setting(256, "Width of each detector's RoI head", 16, 2048)
    separate_detectors: bool = setting(False, "Give BSDet a backbone of its own, which learns during a dive")
    eus: bool = setting(False, "Part known from unknown in ETF subspaces, and calibrate the unknown logit")


@dataclass(frozen=True)
class TrainSettings:
    """Base training."""

    steps: int = setting(5000, "Optimiser steps", 1, 10**7)
    batch_size: int = setting(16, "Crops in a step", 2, 1024)
    image_scale: float = setting(1.111, "Crops come from images of this times model.input_size", 0.25, 4)
    crop_size: int = setting(256, "Side of a crop, in pixels; rounded up to a multiple of 32", 64, 2048)
    large_share: float = setting(
        0.25, "Share of steps with fewer, larger crops, which show large objects", 0, 1
    )
    sgd: bool = setting(False, "SGD with two steps down in rate, as printed, for AdamW with a cosine")
    learning_rate: float = setting(2e-3, "Peak rate of the detectors", 0, 1)
    trunk_learning_rate: float = setting(7e-4, "Peak rate of the trunk; 0 freezes it", 0, 1)
    trunk_distillation: float = setting(
        2.0, "Weight of the loss that holds the trunk to its published weights' maps", 0, 1000
    )
    pretrained: bool = setting(True, "Start from the backbone's published weights (one download)")
    cutout_share: float = setting(0.3, "Share of crops that get pasted shapes as unknown objects", 0, 1)
    caption_share: float = setting(0.1, "Share of crops that get burnt-in text, as background", 0, 1)
    pls_start: float = setting(0.4, "Share of the schedule after which PLS labels unknowns", 0, 1)
    pls_iou: float = setting(0.1, "PLS: most overlap with a labelled box (alpha IoU)", 0, 1)
    pls_objectness: float = setting(0.6, "PLS: least objectness (alpha obj)", 0, 1)
    pls_fused: float = setting(0.7, "PLS: least fused confidence (alpha fuse)", 0, 1)
    pls_dynamic: bool = setting(False, "PLS: DEUS's dynamic count, in place of the last two thresholds")
    dem_similarity: float = setting(0.2, "Weight of DEM's similarity losses", 0, 100)
    dem_energy: float = setting(0.2, "Weight of DEM's energy loss", 0, 100)
    dem_binary: float = setting(0.2, "Weight of DEM's known-or-unknown loss", 0, 100)
    exemplars_per_class: int = setting(32, "Herded exemplars stored for each class", 1, 1000)
    checkpoint_steps: int = setting(100, "Steps between checkpoints", 1, 10**7)
    seed: int = setting(0, "Seed of the weights and the crops", 0, 2**31 - 1)


@dataclass(frozen=True)
class DetectSettings:
    """Detection."""

    engine: str = setting(
        "auto",
        "auto takes cuda where there is a GPU, else openvino (int8); torch is the slow reference",
        choices=("auto", "cuda", "openvino", "torch"),
        fixed=True,
    )
    proposals: int = setting(
        100, "Regions that each detector looks at; a crowded frame gets more", 1, 2000, fixed=True
    )
    centerness: float = setting(
        0.5, "Share of centerness in OpenSLD's objectness; 0.5 is eq. 1", 0, 1, fixed=True
    )
    class_score: float = setting(0.33, "Least score at which a class counts as recognised", 0, 1)
    unknown_score: float = setting(0.6, "Least score at which an unknown object is shown", 0, 1)


@dataclass(frozen=True)
class SampleSettings:
    """The sample buffer."""

    paused: bool = setting(False, "Take no samples; detection and counting go on")
    least_depth: float = setting(
        0.5, "Where depth is known, sample and count only from this many metres", -10, 1000
    )
    mask: str = setting("", "An image that is black where the picture is to be ignored")
    least_score: float = setting(
        0.5, "Least score at which an unknown object is tracked and sampled, if it is not shown", 0, 1
    )
    interval: float = setting(0.5, "Least time between sampled frames of one scene, in seconds", 0, 3600)
    per_frame: int = setting(10, "Most unknown objects sampled from a frame", 1, 100)
    views_per_track: int = setting(6, "Best views kept of each track", 1, 100)
    capacity: int = setting(1500, "Most samples waiting for a class; the weak and old go first", 10, 5000)


@dataclass(frozen=True)
class LookSettings:
    """The second look."""

    most_tracks: int = setting(
        600, "Of the waiting tracks, so many of the best get one; 0 switches it off", 0, 5000, fixed=True
    )
    vocabulary: str = setting("", "A YAML file of more names for it to choose from", fixed=True)


@dataclass(frozen=True)
class ClusterSettings:
    """DetClust."""

    neighbours: int = setting(8, "K of the cosine density", 1, 200)
    stop_ratio: float = setting(
        0.6, "A sample whose centre score falls below this share of its density starts no cluster", 0, 1
    )
    least_density: float = setting(0.3, "Stop when the best centre score falls below this", 0, 1)
    least_tracks: int = setting(6, "Fewest separate tracks that make a class", 2, 1000)
    least_score: float = setting(0.55, "A cluster with a lower mean unknown score is dropped", 0, 1)
    most_stoniness: float = setting(
        1.0, "So is one more like base training's stones; 1 is a typical stone", 0, 2
    )
    most_seabed: float = setting(0.25, "So is one with a greater share of seabed patches", 0, 1)
    most_familiar: float = setting(0.4, "Likewise, of animals of the base classes", 0, 1)
    same_class: float = setting(0.5, "Least cosine between two centres that are one class", 0, 1)
    least_evidence: float = setting(
        0.1, "A cluster waits if it has under this share of the best one's evidence", 0, 1
    )
    most_new_classes: int = setting(4, "Most classes that one update adds", 1, 50)


@dataclass(frozen=True)
class LearnSettings:
    """Updates during a dive."""

    period: float = setting(300.0, "Seconds between updates", 1, 86400)
    timeout: float = setting(1200.0, "Seconds after which a live update is given up as hung", 1, 86400)
    steps: int = setting(360, "Optimiser steps of an update", 2, 100_000)
    frames: int = setting(60, "Most frames that an update learns from", 1, 500)
    copies: int = setting(80, "Altered copies of those frames, in all", 0, 500)
    learning_rate: float = setting(1e-3, "Peak AdamW rate of BSDet's heads", 0, 1)
    neck_learning_rate: float = setting(0.05, "Peak SGD rate of BSDet's neck, before rescaling", 0, 10)
    rpn_gradient: float = setting(1.0, "Factor on the RPN's gradient into the neck (lambda r)", 0, 1)
    head_gradient: float = setting(1.0, "Factor on the RoI head's gradient into the neck (lambda h)", 0, 1)
    distillation: float = setting(1.5, "Weight of the distillation losses", 0, 1000)
    ekd: float = setting(0.0, "Weight of DEUS's energy-based known distinction", 0, 1000)
    exemplars_per_class: int = setting(16, "Herded exemplars stored for each learned class", 4, 200)
    most_forgetting: float = setting(
        0.08, "An update that loses more mAP (0-1) on held-out exemplars is dropped", 0, 1
    )
    least_recall: float = setting(
        0.4, "A new class that is shown on a smaller share of its held-out views is dropped", 0, 1
    )
    seed: int = setting(0, "Seed of the updates", 0, 2**31 - 1)


@dataclass(frozen=True)
class CameraSettings:
    """The camera, for placing sightings on the seabed."""

    calibration: str = setting("", "A ROS camera calibration file, made under water", fixed=True)
    field_of_view: float = setting(
        80.0, "Horizontal, in degrees, where there is no calibration", 5, 170, fixed=True
    )
    forward: float = setting(
        0.2, "Metres that the camera sits ahead of the vehicle's centre", -10, 10, fixed=True
    )


@dataclass(frozen=True)
class KeepSettings:
    """What a live mission keeps of the vehicle's streams."""

    video: bool = setting(True, "The video as it arrives", fixed=True)
    mavlink: bool = setting(True, "The MAVLink log", fixed=True)
    reserve: float = setting(1.0, "Gigabytes of disk that video and bags leave free", 0, 10_000, fixed=True)


@dataclass(frozen=True)
class Settings:
    detect: DetectSettings = field(default_factory=DetectSettings)
    sample: SampleSettings = field(default_factory=SampleSettings)
    look: LookSettings = field(default_factory=LookSettings)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    learn: LearnSettings = field(default_factory=LearnSettings)
    camera: CameraSettings = field(default_factory=CameraSettings)
    keep: KeepSettings = field(default_factory=KeepSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
