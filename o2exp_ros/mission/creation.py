"""Beginning a mission, from a base model or from an earlier mission, and the one writer's lock."""

import fcntl
import os
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.backup import copy_files
from o2exp_ros.mission.database import DATABASE, naming_database
from o2exp_ros.mission.reader import EXAMPLE, REMOVED, SUGGESTIONS, WAITING, Mission, model_path
from o2exp_ros.mission.recovery import base_of, newest_sound, padded, sound_base
from o2exp_ros.mission.schema import begin_migration
from o2exp_ros.model.model_file import ModelFile, read_whole_model
from o2exp_ros.sources.files import replacing, write_atomically

_UNFINISHED = ".beginning"
_PAGE_BYTES = 16384  # crops and embeddings would leave much of a smaller page empty
# A new dive keeps what was learned and said of the classes, and nothing of the old dive's counts.
_FORGET_THE_DIVE = f"""
    BEGIN;
    DELETE FROM samples WHERE {WAITING} OR {REMOVED};
    DELETE FROM samples WHERE keyframe NOT IN (SELECT keyframe FROM samples WHERE {EXAMPLE});
    DELETE FROM keyframes WHERE id NOT IN (SELECT keyframe FROM samples);
    DELETE FROM decisions WHERE undone OR action NOT IN ('rename', 'merge', 'reject', 'approve');
    DELETE FROM lessons WHERE outcome NOT NULL;
    DELETE FROM recordings; DELETE FROM frames; DELETE FROM detections; DELETE FROM counted_frames;
    DELETE FROM tracks; DELETE FROM evidence; DELETE FROM assignments; DELETE FROM crops;
    DELETE FROM embeddings; DELETE FROM portraits; DELETE FROM facts WHERE name NOT LIKE '{SUGGESTIONS}%';
    UPDATE samples SET inherited = 1;
    UPDATE progress SET pinned = 0;
    INSERT INTO facts SELECT 'inherited actions', coalesce(max(id), 0) FROM decisions;
    COMMIT;
    VACUUM;"""
_CLASS_DECISIONS = """SELECT action, facts FROM decisions
    WHERE NOT undone AND action IN ('rename', 'merge', 'reject', 'approve') ORDER BY id"""


class BusyError(InputError):
    """The mission has a writer."""


def dated_folder() -> Path:
    return Path("missions") / f"{datetime.now().astimezone():%Y-%m-%d_%H%M%S}"


def _holds_all_of(mission: Mission, source: Path) -> bool:
    """Whether it has the other's newest model, and all that was said of its classes."""
    with Mission(source) as earlier:
        said, version = earlier.rows(_CLASS_DECISIONS).fetchall(), earlier.version()
        has_model = earlier.checksum(version) == mission.checksum(version)
    return has_model and mission.rows(_CLASS_DECISIONS).fetchall()[: len(said)] == said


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
        if model is not None and model.is_dir() and not _holds_all_of(mission, model):
            raise InputError(
                f"{folder}: exists, so it cannot begin from {model} as that is now; "
                "leave --model out, or choose a new folder"
            )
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
    with replacing(folder / DATABASE) as partial, naming_database(folder):
        partial.unlink(missing_ok=True)
        if model and model.is_dir():
            _inherit(folder, model, partial)
        else:
            _begin(folder, model, partial)
    (folder / _UNFINISHED).unlink()


def _begin(folder: Path, model: Path | None, database: Path) -> None:
    base = read_whole_model(model)
    write_atomically(model_path(folder, 0), base.to_bytes())
    with closing(sqlite3.connect(database)) as db:
        db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        begin_migration(db)
        db.execute("INSERT INTO models (version, sha256) VALUES (0, ?)", (base.checksum,))
        db.commit()


def _inherit(folder: Path, source: Path, database: Path) -> None:
    with Mission(source) as earlier:
        earlier.copy_database(database)
    with closing(sqlite3.connect(database)) as db:
        db.executescript(_FORGET_THE_DIVE)
        copy_files(db, source, folder)
