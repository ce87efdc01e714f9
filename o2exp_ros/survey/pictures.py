"""The stored pictures of each class: the samples that it was learned from, and its best sightings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from o2exp_ros.mission.reader import Mission, frame_path
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.classes import ClassInfo
from o2exp_ros.survey.drawing import crop

# A portrait has no keyframe, and a taught sample no track.
_PICTURES = """
    SELECT iif(track < 0, 's' || id, '' || track) AS key, label, score, x0, y0, x1, y1, keyframe FROM samples
        WHERE id NOT IN removed_samples AND track NOT IN removed_tracks
    UNION ALL SELECT '' || track, label, score, x0, y0, x1, y1, NULL FROM portraits
        WHERE track NOT IN removed_tracks"""
_SIDE = 128


@dataclass(frozen=True)
class Picture:
    key: str  # what `remove` takes
    score: float
    xyxy: tuple[float, ...]
    keyframe: int | None
    path: Path | None


def best_pictures(mission: Mission, classes: Sequence[ClassInfo], label: int, count: int) -> list[Picture]:
    """One of each animal."""
    members = ", ".join(str(info.id) for info in classes if info.counts_as == label or info.id == label)
    query = f"""SELECT key, max(score), x0, y0, x1, y1, keyframe FROM ({_PICTURES}) WHERE label IN ({members})
                GROUP BY key ORDER BY 2 DESC, key LIMIT ?"""
    return [
        Picture(key, score, tuple(xyxy), keyframe, keyframe and frame_path(mission.folder, keyframe))
        for key, score, *xyxy, keyframe in mission.rows(query, count)
    ]


def crop_jpeg(mission: Mission, key: str, keyframe: int | None, xyxy: Sequence[float]) -> bytes | None:
    """None if its frame is no longer there."""
    if keyframe is None:
        (jpeg,) = mission.rows("SELECT jpeg FROM portraits WHERE track = ?", key).fetchone() or [None]
    else:
        jpeg = mission.frames([keyframe]).get(keyframe)
    return jpeg and cv2.imencode(".jpg", crop(decode_image(jpeg, key), np.array(xyxy), _SIDE))[1].tobytes()
