"""Evaluation over a sequence of tasks, as in the OWOD benchmarks. A known/novel split is one task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from o2exp_ros.config.settings import Settings
from o2exp_ros.evaluation.measure import measure
from o2exp_ros.evaluation.summary import summarise
from o2exp_ros.inference.detector import Detector
from o2exp_ros.learning.shots import read_shots
from o2exp_ros.learning.teaching import learn_shots
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import label_of, name_key
from o2exp_ros.structures.dataset import LabelledImage


@dataclass(frozen=True)
class Split:
    known: list[str]
    novel: list[str]
    tasks: list[list[str]]  # novel classes that become known, a group at a time


def labelled_for(images: Sequence[LabelledImage], names: Sequence[str]) -> list[LabelledImage]:
    """The images with the boxes of these classes alone: a task's labels name nothing else."""
    keys, kept = set(map(name_key, names)), []
    for image in images:
        rows = [n for n, name in enumerate(image.names) if name_key(name) in keys]
        kept.append(
            replace(image, xyxy=image.xyxy[np.array(rows, int)], names=tuple(image.names[n] for n in rows))
        )
    return kept


def evaluate_tasks(
    base: ModelFile,
    current: ModelFile,
    images: Sequence[LabelledImage],
    split: Split,
    lessons: Sequence[LabelledImage],
    settings: Settings,
) -> Iterator[tuple[dict[str, Any], dict[str, bytes]]]:
    """The figures and pictures of `current`, then again after each task is learned from `lessons`."""
    detector, known = Detector(base.updated(current), settings), split.known
    for task in [[], *split.tasks]:
        if task:
            shots = read_shots(labelled_for(lessons, task), current, settings.learn.frames)
            current = learn_shots(detector, base, current, shots, settings)[0]
            detector.swap(detector.prepare(current))
        known = known + task
        measured = measure(detector, images, known, [name for name in split.novel if name not in known])
        yield summarise(
            measured, detector.classes, [label_of(detector.classes, name) for name in task], settings.cluster
        )
