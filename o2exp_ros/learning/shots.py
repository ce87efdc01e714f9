"""Frames that a person has labelled, checked and scaled for learning. It needs no torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.updates import Lesson
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.images import decode_image, read_image
from o2exp_ros.structures.classes import ClassInfo, label_of, with_taught
from o2exp_ros.structures.dataset import LabelledImage
from o2exp_ros.structures.detections import Detections, box_area
from o2exp_ros.structures.frame import fitted_size_wh, size_of


@dataclass(frozen=True)
class Shots:
    """Labelled frames, at the detector's size."""

    classes: tuple[ClassInfo, ...]  # the model's, then the new ones
    frames: list[tuple[np.ndarray, Detections]]

    def box_counts(self) -> dict[int, int]:
        labels = np.concatenate([boxes.labels for _, boxes in self.frames])
        return {info.id: count for info in self.classes if (count := int((labels == info.id).sum()))}


def _scaled(bgr: np.ndarray, long_side: int) -> np.ndarray:
    """Not `fit`, which is tuned for speed: a mission knows a taught frame again by these very pixels."""
    method = cv2.INTER_AREA if max(bgr.shape[:2]) > long_side else cv2.INTER_LINEAR
    return cv2.resize(bgr, fitted_size_wh(bgr.shape[1::-1], long_side), interpolation=method)


def read_shots(images: Sequence[LabelledImage], model: ModelFile, most_frames: int) -> Shots:
    """Of more than `most_frames` images, those with the most boxes of each class."""
    names = [name for image in images for name in image.names]
    classes = with_taught(model.classes, names)
    labels = np.array([label_of(classes, name) for name in names], np.int64)
    if not (labels >= 0).any():
        raise InputError("the labels name no class: every box is `unknown`")
    owners = np.repeat(np.arange(len(images)), [len(image.names) for image in images])
    frames = []
    for number in richest_keyframes(owners, labels, np.unique(labels[labels >= 0]).tolist(), most_frames):
        image = images[number]
        frames.append(
            _shot(
                read_image(image.path),
                image.xyxy,
                labels[owners == number],
                str(image.path),
                model.settings.input_size,
            )
        )
    return Shots(classes, frames)


def lesson_shots(lesson: Lesson, known: tuple[ClassInfo, ...], size: int) -> Shots:
    if not lesson.names or lesson.xyxy.size != 4 * len(lesson.names) or not np.isfinite(lesson.xyxy).all():
        raise InputError("give one name, and four numbers, for each box")
    classes = with_taught(known, lesson.names)
    labels = np.array([label_of(classes, name) for name in lesson.names], np.int64)
    if not (labels >= 0).any():
        raise InputError("the labels name no class: every box is `unknown`")
    bgr = decode_image(lesson.image, "the frame")
    return Shots(classes, [_shot(bgr, lesson.xyxy.reshape(-1, 4), labels, "the frame", size)])


def _shot(
    original: np.ndarray, given: np.ndarray, labels: np.ndarray, where: str, long_side: int
) -> tuple[np.ndarray, Detections]:
    xyxy = given.clip(0, np.tile(original.shape[1::-1], 2))
    if (box_area(xyxy) < 0.25 * box_area(given)).any():
        size = "{1}x{0}".format(*original.shape)
        raise InputError(f"{where}: a box lies outside the image ({size}); is it another size's?")
    if (np.sqrt(box_area(xyxy)) < 2).all():
        raise InputError(f"{where}: no box is over 2 pixels wide; are they fractions of the image?")
    bgr = _scaled(original, long_side)
    return bgr, Detections.labelled(xyxy, labels).rescaled(size_of(original), size_of(bgr))


def richest_keyframes(
    keyframes: np.ndarray, labels: np.ndarray, taught: Sequence[int], count: int
) -> list[int]:
    """The keyframes with the most boxes of each taught class, the classes taking turns."""
    ranked = [
        (rank, keyframe)
        for label in taught
        for rank, (keyframe, _) in enumerate(Counter(keyframes[labels == label].tolist()).most_common())
    ]
    return list(dict.fromkeys(keyframe for _, keyframe in sorted(ranked)))[: max(count, len(taught))]
