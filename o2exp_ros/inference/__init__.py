"""Running the detectors on frames."""

from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.embedders import Embedder, TrunkEmbedder
from o2exp_ros.structures.detections import Detections

__all__ = ["Detections", "Detector", "Embedder", "TrunkEmbedder"]
