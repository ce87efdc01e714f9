"""Asking a model what it calls samples that were taken as unknown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from o2exp_ros.inference.detector import Detector
from o2exp_ros.learning.store import Store
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import box_iou
from o2exp_ros.structures.samples import Samples

_SAME_OBJECT_IOU = 0.4
_MAX_FRAMES, _FETCHED_TOGETHER = 600, 100


def recognised(detector: Detector, store: Store, samples: Samples, keyframes: Sequence[int]) -> Samples:
    """The samples in these keyframes, each with the class that the detector finds there, or UNKNOWN."""
    jpegs, labels = store.frames(keyframes), np.full(len(samples), UNKNOWN)
    for keyframe, jpeg in jpegs.items():
        bgr, rows = decode_image(jpeg, f"keyframe {keyframe}"), np.flatnonzero(samples.keyframes == keyframe)
        found = detector(bgr)
        if len(found := found[found.labels >= 0]):
            iou = box_iou(samples.xyxy[rows], found.xyxy)
            labels[rows] = np.where(iou.max(1) > _SAME_OBJECT_IOU, found.labels[iou.argmax(1)], UNKNOWN)
    return replace(samples, labels=labels)[np.isin(samples.keyframes, list(jpegs))]


def earlier_sightings(detector: Detector, store: Store, learned_tracks: np.ndarray) -> Samples:
    """What the detector calls the tracks that still wait, those seen while it trained included."""
    samples = store.snapshot().samples
    samples = samples[samples.is_waiting & ~np.isin(samples.tracks, learned_tracks)]
    if not len(samples):
        return samples
    fullest = [keyframe for keyframe, _ in Counter(samples.keyframes.tolist()).most_common(_MAX_FRAMES)]
    batches = (fullest[at : at + _FETCHED_TOGETHER] for at in range(0, len(fullest), _FETCHED_TOGETHER))
    return Samples.joined([recognised(detector, store, samples, batch) for batch in batches])
