"""Going back to an earlier model, by choice or because the newest file is damaged."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.reader import Mission
from o2exp_ros.model.model_file import ROW_PER_CLASS, ModelFile, read_whole_model
from o2exp_ros.structures.classes import ClassInfo


def sound_base(mission: Mission, spare: Path | None) -> tuple[ModelFile, bool]:
    """The base model, and whether it had to be taken from `spare`, by default the shipped model."""
    try:
        return mission.model(0), False
    except InputError as error:
        if (base := base_of(spare)).checksum != mission.checksum(0):
            raise InputError(f"{error}; give the model that the mission began with as --model") from error
        return base, True


def base_of(model: Path | None) -> ModelFile:
    """`model` is a file, or a mission."""
    if model is None or not model.is_dir():
        return read_whole_model(model)
    with Mission(model) as mission:
        return mission.model(0)


def newest_sound(mission: Mission, base: ModelFile) -> tuple[int, ModelFile]:
    for version in range(mission.version(), 0, -1):
        try:
            return version, mission.model(version)
        except InputError:
            continue
    return 0, base


def padded(base: ModelFile, earlier: ModelFile, classes: Sequence[ClassInfo]) -> ModelFile:
    """The earlier model as an update, with an idle row for each later class, so that no id is used again."""
    arrays, idle = dict(earlier.arrays) if earlier.base_checksum else {}, len(classes) - len(earlier.classes)
    if not earlier.base_checksum:
        arrays = {name: array for name, array in base.arrays.items() if name.startswith("bsdet.")}
    for name in arrays.keys() & ROW_PER_CLASS:
        arrays[name] = np.concatenate(
            [arrays[name], np.ones((idle, *arrays[name].shape[1:]), arrays[name].dtype)]
        )
    return ModelFile(arrays, base.settings, tuple(classes), base.checksum)
