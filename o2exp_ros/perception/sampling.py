"""Making a keyframe of a frame's objects, with some of its seabed for comparison."""

import cv2
import numpy as np

from o2exp_ros.inference.detector import FeatureMaps
from o2exp_ros.inference.embedders import TrunkEmbedder
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import Detections, box_area, box_intersection
from o2exp_ros.structures.samples import Keyframe, Role, Samples

_SEABED_PATCHES = 4


def seabed_boxes(
    objects: np.ndarray, like: np.ndarray, size_wh: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` random boxes with the sizes of `like` that stay clear of the objects."""
    size = rng.choice(like[:, 2:] - like[:, :2], 10 * count)
    corner = rng.random(size.shape) * (size_wh - size)
    boxes = np.hstack([corner, corner + size]).astype(np.float32)
    return boxes[box_intersection(boxes, objects).sum(1) < 0.15 * box_area(boxes)][:count]


def make_keyframe(
    embedder: TrunkEmbedder,
    features: FeatureMaps,
    sampled: Detections,
    objects: np.ndarray,
    rng: np.random.Generator,
    *,
    roles: Role | np.ndarray = Role.OBJECT,
    stamp_ns: int = 0,
    seabed_patches: int = _SEABED_PATCHES,
) -> Keyframe:
    """The features are of a picture at the detector's size; `objects` (N, 4) are all in it but seabed."""
    seabed = seabed_boxes(objects, sampled.xyxy, np.array(features.size_wh), seabed_patches, rng)
    rows = Detections.joined([sampled, Detections.labelled(seabed, UNKNOWN)])
    roles = np.append(np.full(len(sampled), roles), np.full(len(seabed), Role.SEABED))
    jpeg = cv2.imencode(".jpg", features.bgr, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
    return Keyframe(stamp_ns, jpeg, Samples.of(rows, roles, embedder(features, rows.xyxy)), embedder.id)
