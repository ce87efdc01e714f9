"""A picture of what the dive has learned: a row of animals for each class."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from o2exp_ros.classes import ClassInfo
from o2exp_ros.drawing import LEARNED_BGR, UNKNOWN_BGR, draw_label
from o2exp_ros.samples import Samples
from o2exp_ros.sources.images import decode_image

_CROPS, _SIDE, _TITLE = 8, 80, 18
_NEWEST_CLASSES = 12
_CONTEXT = 1.2


def best_views(samples: Samples) -> Samples:
    """For each of the newest learned classes, the best view of its best tracks."""
    learned = samples[samples.labels >= 0]
    learned = learned[np.argsort(-learned.scores, kind="stable")]
    animals = np.where(learned.tracks >= 0, learned.tracks, -learned.ids)  # a taught box has no track
    learned = learned[np.sort(np.unique(animals, return_index=True)[1])]
    rows = [
        learned[learned.labels == label][:_CROPS] for label in np.unique(learned.labels)[-_NEWEST_CLASSES:]
    ]
    return Samples.joined([learned[:0], *rows])


def _crop(bgr: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    side = max(2, round(_CONTEXT * float((xyxy[2:] - xyxy[:2]).max())))
    centre = ((xyxy[:2] + xyxy[2:]) / 2).tolist()
    return cv2.resize(cv2.getRectSubPix(bgr, (side, side), centre), (_SIDE - 2, _SIDE - 2))


def gallery(classes: Sequence[ClassInfo], views: Samples, jpegs: Mapping[int, bytes]) -> np.ndarray:
    """The newest class is at the top."""
    shown = [info for info in reversed(classes) if info.id in views.labels]
    canvas = np.full((max(len(shown), 1) * (_TITLE + _SIDE), _CROPS * _SIDE, 3), 40, np.uint8)
    if not shown:
        draw_label(canvas, "No class has been discovered yet", (0, _TITLE), UNKNOWN_BGR)
    for row, info in enumerate(shown):
        top, own = (
            row * (_TITLE + _SIDE) + _TITLE,
            views[(views.labels == info.id) & np.isin(views.keyframes, list(jpegs))],
        )
        draw_label(canvas, f"{info.name} ({info.origin})", (0, top - 1), LEARNED_BGR)
        for column, (keyframe, xyxy) in enumerate(zip(own.keyframes.tolist(), own.xyxy, strict=True)):
            crop = _crop(decode_image(jpegs[keyframe], f"keyframe {keyframe}"), xyxy)
            canvas[top : top + len(crop), column * _SIDE : column * _SIDE + len(crop)] = crop
    return canvas
