"""A sound copy of a mission, even while a dive writes to it."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.database import DATABASE, check_whole, is_writers_own, naming_database
from o2exp_ros.mission.reader import Mission, frame_path, model_path
from o2exp_ros.sources.files import filling, write_atomically


def copy_files(db: sqlite3.Connection, source: Path, target: Path) -> None:
    """The models and keyframes that a copy of the source's database names.

    A keyframe that has been evicted since takes its samples along, as it did in the source.
    """
    for part in ("models", "frames"):
        (target / part).mkdir(exist_ok=True)
    for (version,) in db.execute("SELECT version FROM models").fetchall():
        with suppress(FileNotFoundError):  # the mission has gone back to an earlier one, or will
            write_atomically(model_path(target, version), model_path(source, version).read_bytes())
    with db:
        for (keyframe,) in db.execute("SELECT id FROM keyframes WHERE stored").fetchall():
            try:
                write_atomically(frame_path(target, keyframe), frame_path(source, keyframe).read_bytes())
            except FileNotFoundError:
                db.execute("DELETE FROM samples WHERE keyframe = ?", (keyframe,))
                db.execute("UPDATE keyframes SET stored = 0 WHERE id = ?", (keyframe,))


def back_up(source: Path, target: Path) -> None:
    """Video, logs, bags and the user's own files are copied as far as they go."""
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{target}: lies inside the mission; choose a folder elsewhere")
    with Mission(source) as mission, filling(target) as copy:
        with naming_database(target):
            mission.copy_database(copy / DATABASE)
            with closing(sqlite3.connect(copy / DATABASE)) as db:
                check_whole(source, db)
                copy_files(db, source, copy)
        for path in source.iterdir():
            if not ((copy / path.name).exists() or is_writers_own(path)):
                if path.is_dir():
                    shutil.copytree(path, copy / path.name, copy_function=shutil.copyfile)
                else:
                    shutil.copyfile(path, copy / path.name)
