"""Carrying on when a mission's newest model file is cut short, damaged or another's."""

import sqlite3
from pathlib import Path

from o2exp_ros.classes import IGNORED, UNKNOWN
from o2exp_ros.detections import NO_TRACK
from o2exp_ros.errors import InputError
from o2exp_ros.files import write_atomically
from o2exp_ros.mission.folder import Mission
from o2exp_ros.modelfile import ModelFile, read_whole_model


def sound_base(mission: Mission, spare: Path | None) -> tuple[ModelFile, bool]:
    """The base model, and whether it had to be taken from `spare`, by default the shipped model."""
    try:
        return mission.model(0), False
    except InputError as error:
        if (base := read_whole_model(spare)).checksum != mission.checksum(0):
            raise InputError(f"{error}; give the model that the mission began with as --model") from error
        return base, True


def newest_sound(mission: Mission, base: ModelFile) -> tuple[int, ModelFile]:
    for version in range(mission.version(), 0, -1):
        try:
            return version, mission.model(version)
        except InputError:
            continue
    return 0, base


def release_lost_classes(db: sqlite3.Connection, backup: Path, classes: int) -> None:
    """Their samples wait again, to be learned anew. `backup` keeps the database as it was."""
    write_atomically(backup, db.serialize())
    relabel = "UPDATE samples SET label = iif(track = ?, ?, ?) WHERE label >= ?"
    db.execute(relabel, (NO_TRACK, IGNORED, UNKNOWN, classes))
    db.execute("UPDATE tracks SET label = ? WHERE label >= ?", (UNKNOWN, classes))
    db.execute("UPDATE progress SET last_judged = 0")
