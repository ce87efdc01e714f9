"""Small square pictures of animals, for cards and the report."""

import cv2
import numpy as np

from o2exp_ros.mission.pictures import Evidence, stored_picture
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sources.images import decode_image
from o2exp_ros.survey.drawing import crop

_SIDE = 128
CAPTIONS = {Evidence.ANIMAL: "", Evidence.TAUGHT: "taught", Evidence.INHERITED: "earlier dive"}


def thumbnail_jpeg(mission: Mission, key: str) -> bytes | None:
    """None if its picture is no longer there."""
    if (stored := stored_picture(mission, key)) is None:
        return None
    return cv2.imencode(".jpg", crop(decode_image(stored.jpeg, key), np.array(stored.xyxy), _SIDE))[
        1
    ].tobytes()
