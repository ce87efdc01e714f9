"""Frames that were taught during a dive, kept until they have been learned."""

import json

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.updates import Lesson
from o2exp_ros.structures.classes import label_of

_MAX_WAITING = 10
_MAX_ATTEMPTS = 5  # so that one that kills the trainer cannot keep it from other work for ever
_WAITING = f"outcome IS NULL AND attempts < {_MAX_ATTEMPTS}"


def waiting_lessons(mission: Mission) -> list[int]:
    return [number for (number,) in mission.rows(f"SELECT id FROM lessons WHERE {_WAITING} ORDER BY id")]


def add_lesson(mission: Mission, lesson: Lesson, author: str) -> None:
    if len(waiting_lessons(mission)) >= _MAX_WAITING:
        raise InputError(f"{_MAX_WAITING} frames are waiting to be learned already")
    insert = "INSERT INTO lessons (author, names, classes, boxes, image) VALUES (?, ?, ?, ?, ?)"
    classes = mission.classes()
    labels = json.dumps([label_of(classes, name) for name in lesson.names])
    mission.rows(
        insert,
        author or None,
        json.dumps(lesson.names),
        labels,
        json.dumps(lesson.xyxy.tolist()),
        lesson.image,
    )


def take_lesson(mission: Mission, number: int) -> Lesson:
    """With the names that its classes have now. It goes on waiting until it is settled."""
    attempt = f"""UPDATE lessons SET attempts = attempts + 1 WHERE id = ? AND {_WAITING}
                  RETURNING image, boxes, names, classes"""
    for image, boxes, typed, labels in mission.rows(attempt, number).fetchall():
        now = {info.id: info.name for info in mission.classes()}
        names = [
            now.get(label, name) for label, name in zip(json.loads(labels), json.loads(typed), strict=True)
        ]
        return Lesson(image, np.array(json.loads(boxes), np.float32), names, number)
    raise InputError(f"lesson {number} is not waiting")


def settle_lesson(mission: Mission, number: int, outcome: str, *, learned: bool) -> None:
    """One that was learned lives on as a keyframe. The picture of any other is kept here."""
    update = "UPDATE lessons SET outcome = ?, image = iif(?, NULL, image) WHERE id = ?"
    mission.rows(update, outcome, learned, number)
