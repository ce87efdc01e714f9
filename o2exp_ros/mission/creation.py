"""Beginning a mission, from a base model or from an earlier mission, and the one writer's lock."""

import fcntl
import os
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.reader import DATABASE, Mission, frame_path, model_path
from o2exp_ros.mission.recovery import base_of, newest_sound, padded, sound_base
from o2exp_ros.mission.schema import migrate
from o2exp_ros.model.model_file import ModelFile, read_whole_model
from o2exp_ros.sources.files import write_atomically

_UNFINISHED = ".beginning"
# A new dive keeps what was learned and said of the classes, and nothing of the old dive's counts.
_FORGET_THE_DIVE = """
    DELETE FROM samples WHERE label = -1 OR id IN removed_samples OR track IN removed_tracks;
    DELETE FROM samples WHERE keyframe NOT IN (SELECT keyframe FROM samples WHERE label >= 0);
    DELETE FROM keyframes WHERE id NOT IN (SELECT keyframe FROM samples);
    DELETE FROM actions WHERE undone OR action NOT IN ('rename', 'merge', 'reject', 'approve');
    DELETE FROM sightings; DELETE FROM tracks; DELETE FROM portraits; DELETE FROM views;
    DELETE FROM states; DELETE FROM counted_frames; DELETE FROM facts;
    INSERT INTO facts SELECT 'inherited actions', coalesce(max(id), 0) FROM actions;
    VACUUM;"""


class BusyError(InputError):
    """The mission has a writer."""


def dated_folder() -> Path:
    return Path("missions") / f"{datetime.now().astimezone():%Y-%m-%d_%H%M%S}"


def starting_model(folder: Path, model: Path | None) -> ModelFile:
    """The model with which a dive in this folder starts. Checks both, and changes nothing."""
    if not (folder / DATABASE).exists():
        is_ours = (folder / _UNFINISHED).exists()  # from a beginning that was interrupted
        if folder.is_file() or not (is_ours or all(p.name.startswith(".") for p in folder.rglob("*"))):
            raise InputError(f"{folder}: exists and is not a mission; choose a new or empty folder")
        if model is None or not model.is_dir():
            return read_whole_model(model)
        folder, model = model, None
    with Mission(folder) as mission:
        if model is not None and base_of(model).checksum != mission.checksum(0):
            raise InputError(f"{folder}: was started with another model than {model}; leave the model out")
        base, _ = sound_base(mission, model)
        version, newest = newest_sound(mission, base)
        return base.updated(padded(base, newest, mission.classes(version)))


def lock(folder: Path) -> int:
    """A descriptor that holds the folder's lock until it is closed or the process ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        os.close(descriptor)
        raise BusyError(f"{folder}: another o2exp process is writing to this mission") from error
    return descriptor


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder}: cannot write the mission: {nearest} is not a writable folder")
    if folder.exists():
        os.close(lock(folder))


def create(folder: Path, model: Path | None) -> None:
    """The database comes last, and makes the folder a mission."""
    (folder / _UNFINISHED).touch()
    for part in ("models", "frames"):
        (folder / part).mkdir(exist_ok=True)
    write_atomically(
        folder / DATABASE, _inherit(folder, model) if model and model.is_dir() else _begin(folder, model)
    )
    (folder / _UNFINISHED).unlink()


def _begin(folder: Path, model: Path | None) -> bytes:
    base = read_whole_model(model)
    write_atomically(model_path(folder, 0), base.to_bytes())
    with closing(sqlite3.connect(":memory:")) as db:
        migrate(db)
        db.execute("INSERT INTO models (version, sha256) VALUES (0, ?)", (base.checksum,))
        db.commit()
        return db.serialize()


def _inherit(folder: Path, source: Path) -> bytes:
    with Mission(source) as earlier:
        db = earlier.freeze()
        db.executescript(_FORGET_THE_DIVE)
        files = [model_path(source, version) for version in range(earlier.version() + 1)]
        files += [frame_path(source, keyframe) for (keyframe,) in db.execute("SELECT id FROM keyframes")]
        for path in filter(Path.exists, files):
            write_atomically(folder / path.relative_to(source), path.read_bytes())
        return db.serialize()
