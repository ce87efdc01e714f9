"""A picture of what the dive has learned: a row of animals for each class."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from o2exp_ros.mission.pictures import Evidence
from o2exp_ros.mission.updates import Snapshot
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.samples import Samples
from o2exp_ros.survey.drawing import LEARNED_BGR, UNKNOWN_BGR, crop, draw_label
from o2exp_ros.survey.pictures import CAPTIONS

_CROPS, _SIDE, _TITLE = 8, 80, 18
_NEWEST_CLASSES = 12


def best_views(snapshot: Snapshot) -> Samples:
    """For each of the newest learned classes, the best view of its best tracks."""
    learned = snapshot.samples.learned
    learned = replace(learned, labels=np.array([info.counts_as for info in snapshot.classes])[learned.labels])
    learned = learned[learned.labels >= 0]
    learned = learned[np.argsort(-learned.scores, kind="stable")]
    animals = np.where(learned.tracks >= 0, learned.tracks, -learned.ids)  # a taught box has no track
    learned = learned[np.sort(np.unique(animals, return_index=True)[1])]
    rows = [
        learned[learned.labels == label][:_CROPS] for label in np.unique(learned.labels)[-_NEWEST_CLASSES:]
    ]
    return Samples.joined([learned[:0], *rows])


def gallery(snapshot: Snapshot, views: Samples, jpegs: Mapping[int, bytes]) -> np.ndarray:
    """The newest class is at the top."""
    shown = [info for info in reversed(snapshot.classes) if info.id in views.labels]
    canvas = np.full((max(len(shown), 1) * (_TITLE + _SIDE), _CROPS * _SIDE, 3), 40, np.uint8)
    if not shown:
        draw_label(canvas, "No class has been discovered yet", (0, _TITLE), UNKNOWN_BGR)
    for row, info in enumerate(shown):
        top, own = (
            row * (_TITLE + _SIDE) + _TITLE,
            views[(views.labels == info.id) & np.isin(views.keyframes, list(jpegs))],
        )
        draw_label(canvas, f"{info.caption}, {info.origin}", (0, top - 1), LEARNED_BGR)
        for column, (number, keyframe, xyxy) in enumerate(
            zip(own.ids.tolist(), own.keyframes.tolist(), own.xyxy, strict=True)
        ):
            shot = crop(decode_image(jpegs[keyframe], f"keyframe {keyframe}"), xyxy, _SIDE - 2)
            canvas[top : top + len(shot), column * _SIDE : column * _SIDE + len(shot)] = shot
            if number in snapshot.inherited:
                draw_label(
                    canvas, CAPTIONS[Evidence.INHERITED], (column * _SIDE, top + len(shot)), UNKNOWN_BGR
                )
    return canvas
