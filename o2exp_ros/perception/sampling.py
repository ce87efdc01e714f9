"""Making a keyframe of a frame's objects, with some of its seabed for comparison."""

import cv2
import numpy as np

from o2exp_ros.inference.backend import Features
from o2exp_ros.inference.detector import Detector
from o2exp_ros.structures.classes import BACKGROUND
from o2exp_ros.structures.detections import Detections, box_area, box_intersection
from o2exp_ros.structures.frame import Frame
from o2exp_ros.structures.samples import Keyframe, Samples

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
    engine: Detector,
    frame: Frame,
    maps: Features,
    sampled: Detections,
    objects: np.ndarray,
    rng: np.random.Generator,
    seabed_patches: int = _SEABED_PATCHES,
) -> Keyframe:
    """The frame is at the detector's size, and `objects` (N, 4) are all that is not seabed in it."""
    seabed = seabed_boxes(objects, sampled.xyxy, np.array(frame.bgr.shape[1::-1]), seabed_patches, rng)
    rows = Detections.joined([sampled, Detections.labelled(seabed, BACKGROUND)])
    unstored = np.zeros(len(rows), np.int64)
    embeddings = engine.embed_two_ways(frame.bgr, maps, rows.xyxy)
    samples = Samples(unstored, unstored, rows.tracks, rows.labels, rows.scores, rows.xyxy, embeddings)
    jpeg = cv2.imencode(".jpg", frame.bgr, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
    return Keyframe(frame.stamp_ns, jpeg, samples)
