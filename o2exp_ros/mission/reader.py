"""A mission folder, open for reading. This is safe while its one writer is at work."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.database import naming_database, open_for_reading
from o2exp_ros.mission.review import Review
from o2exp_ros.mission.updates import Snapshot
from o2exp_ros.model.model_file import ModelFile, read_whole_model
from o2exp_ros.structures.classes import UNKNOWN, ClassInfo, Origin, Status, with_discovered
from o2exp_ros.structures.detections import NO_TRACK
from o2exp_ros.structures.observation import SourceKind
from o2exp_ros.structures.samples import Role, Samples

SNAPSHOT_PER_CLASS = 100
_SNAPSHOT_COMPARISONS = 1500
SUGGESTIONS = "suggestions/"  # with a class's id, the name of a fact
# Conditions on a row of `samples`.
WAITING = f"(role = {Role.OBJECT:d} AND class IS NULL)"
LEARNED = f"(role = {Role.OBJECT:d} AND class NOT NULL)"
EXAMPLE = f"(class NOT NULL AND (role = {Role.OBJECT:d} OR track IS NULL))"  # learned, or boxed by a person
REMOVED = "(samples.id IN removed_samples OR (track NOT NULL AND track IN removed_tracks))"


def model_path(folder: Path, version: int) -> Path:
    return folder / "models" / f"{version:04}.safetensors"


def frame_path(folder: Path, keyframe: int) -> Path:
    return folder / "frames" / f"{keyframe:06}.jpg"


class StoredRecording(NamedTuple):
    id: int
    name: str
    kind: SourceKind | None  # none for what an earlier format had counted
    start_ns: int  # a file's first stamp, or that of the first live frame that was counted
    end_ns: int
    has_frames: bool
    options: str | None
    last_read: float  # by this computer's clock, in seconds


class Mission:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with naming_database(folder):
            self._db = self._connect()

    def _connect(self) -> sqlite3.Connection:
        return open_for_reading(self.folder)

    def freeze(self) -> None:
        """From now on read the mission as it is now, so that all figures agree. No writer is held up."""
        if not self._db.in_transaction:
            self._db.execute("BEGIN")

    def copy_database(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def rows(self, query: str, *values: object, **named: object) -> sqlite3.Cursor:
        return self._db.execute(query, named or values)

    def value(self, query: str, *values: object) -> Any:
        """The first of the first row, or None."""
        return (self.rows(query, *values).fetchone() or [None])[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with naming_database(self.folder):
            self.close()
            if isinstance(error, sqlite3.DatabaseError):
                raise error

    def close(self) -> None:
        self._db.close()

    def version(self) -> int:
        """The newest model's. The base model is 0."""
        return int(self._db.execute("SELECT max(version) FROM models").fetchone()[0])

    def model(self, version: int) -> ModelFile:
        """An old update's file leaves out the exemplars that the next one has too."""
        model = ModelFile.read(path := model_path(self.folder, version))
        if model.checksum != self.checksum(version) and 0 < version < self.version():
            model = model.filled(self.model(version + 1))
        if model.checksum != self.checksum(version):
            raise InputError(f"{path}: is not the model that the mission stored")
        return model

    def checksum(self, version: int) -> str:
        query = "SELECT max(sha256) FROM models WHERE version = ?"
        return str(self._db.execute(query, (version,)).fetchone()[0])

    def version_before(self) -> int | None:
        """The model that the one in use was made from. A rollback is a copy, and makes nothing."""
        query = "SELECT coalesce(copy_of, version) FROM models WHERE version = ?"
        (made,) = self.rows(query, self.version()).fetchone()
        return int(made) - 1 if made else None

    def trained_classes(self, version: int) -> tuple[ClassInfo, ...]:
        (noted,) = self.rows("SELECT classes FROM models WHERE version = ?", version).fetchone()
        if noted is not None:
            return tuple(
                ClassInfo(n, name, Origin(origin)) for n, (name, origin) in enumerate(json.loads(noted))
            )
        try:
            return self.model(version).classes
        except InputError:
            if not version:
                raise
        # Format 1 names the classes in the model alone. Those of a damaged one live on as labels.
        earlier = self.trained_classes(version - 1)
        highest = "SELECT max(class) FROM (SELECT class FROM samples UNION SELECT class FROM evidence)"
        return with_discovered(earlier, max(0, (self.rows(highest).fetchone()[0] or 0) + 1 - len(earlier)))

    def rolled_back(self, version: int) -> list[int]:
        """The mission's classes that this model does not have."""
        (noted,) = self.rows("SELECT rolled_back FROM models WHERE version = ?", version).fetchone()
        if version == self.version():
            return list(json.loads(noted))
        later = range(len(self.trained_classes(version)), len(self.trained_classes(self.version())))
        return [*json.loads(noted), *later]

    def orphaned(self) -> list[int]:
        """The classes that were rolled back and not rejected."""
        unrolled = self.review().applied(self.trained_classes(self.version()), ())
        return [
            label for label in self.rolled_back(self.version()) if unrolled[label].status != Status.REJECTED
        ]

    def review(self) -> Review:
        rows = self.rows("SELECT action, facts, recording FROM decisions WHERE NOT undone ORDER BY id")
        return Review.of((action, json.loads(facts), recording) for action, facts, recording in rows)

    def history(self) -> list[tuple[str, str | None, str]]:
        """Each decision that stands: when it was made, by whom, and in words."""
        return self.rows(
            "SELECT created, author, words FROM decisions WHERE NOT undone ORDER BY id"
        ).fetchall()

    def updates(self) -> list[tuple[int, str, str | None]]:
        """Each model after the base one: its version, when it was stored, and what it did."""
        return self.rows("SELECT version, created, note FROM models WHERE version").fetchall()

    def last_decision(self) -> tuple[int, str, list[Any], str] | None:
        """The one that can be undone: its id, name, facts and words.

        An earlier mission's cannot be, nor a rollback that an update has built on.
        """
        query = """SELECT id, action, facts, words FROM decisions WHERE NOT undone AND id > ? AND NOT (
                       action = 'rollback'
                       AND json_extract(facts, '$[0]')
                           < (SELECT max(version) FROM models WHERE copy_of IS NULL)
                   ) ORDER BY id DESC"""
        last = self.rows(query, int(self.fact("inherited actions") or 0)).fetchone()
        return last and (last[0], last[1], json.loads(last[2]), last[3])

    def classes(self, version: int | None = None) -> tuple[ClassInfo, ...]:
        """All that the mission has had, as reviewed, and as they stand with this model or the newest."""
        newest = self.version()
        trained = [
            replace(info, suggestions=tuple(json.loads(self.fact(f"{SUGGESTIONS}{info.id}") or "[]")))
            for info in self.trained_classes(newest)
        ]
        return self.review().applied(trained, self.rolled_back(newest if version is None else version))

    def recordings(self) -> list[StoredRecording]:
        query = """SELECT id, name, kind, coalesce(start_ns, 0), coalesce(end_ns, 0), end_ns NOT NULL,
                          options, last_read FROM recordings ORDER BY id"""
        return [StoredRecording(*row) for row in self.rows(query)]

    def last_recording(self) -> StoredRecording | None:
        """The one that was read last."""
        return max(self.recordings(), key=lambda recording: (recording.last_read, recording.id), default=None)

    def next_recording(self) -> int:
        """The id that a new one will get."""
        return int(self.value("SELECT coalesce(max(id), 0) + 1 FROM recordings"))

    def fact(self, name: str) -> str:
        return str(self.rows("SELECT max(value) FROM facts WHERE name = ?", name).fetchone()[0] or "")

    def newest_update(self) -> ModelFile:
        """With the classes as reviewed."""
        newest = self.model(self.version())
        return newest.with_classes(self.classes()[: len(newest.classes)])

    def newest_model(self) -> ModelFile:
        """The whole of it."""
        return self.model(0).updated(self.newest_update())

    def first_free_track(self) -> int:
        query = "SELECT max(id) FROM (SELECT max(id) AS id FROM tracks UNION SELECT max(track) FROM samples)"
        return int(self._db.execute(query).fetchone()[0] or 0) + 1

    def snapshot(self) -> Snapshot:
        """The waiting samples, the best of each learned class, and the newest kept for comparison."""
        rows = self.rows(
            f"""SELECT id, keyframe, coalesce(track, {NO_TRACK}), role, coalesce(class, {UNKNOWN}),
                       score, x0, y0, x1, y1, embedding
                FROM samples JOIN (
                    SELECT id, row_number() OVER (
                        PARTITION BY role, iif({LEARNED}, class, NULL)
                        ORDER BY score * ({LEARNED}) DESC, id DESC
                    ) AS rank FROM samples WHERE NOT {REMOVED}
                ) USING (id) WHERE {WAITING} OR rank <= iif({LEARNED}, ?, ?) ORDER BY id""",
            SNAPSHOT_PER_CLASS,
            _SNAPSHOT_COMPARISONS,
        ).fetchall()
        ids, keyframes, tracks, roles, labels = np.array([row[:5] for row in rows], np.int64).reshape(-1, 5).T
        real = np.array([row[5:10] for row in rows], np.float32).reshape(-1, 5)
        embeddings = np.array([np.frombuffer(row[10], "<f2") for row in rows] or np.zeros((0, 0)), np.float32)
        # The samples of a class that was rolled back wait again, if a dive gave them and no one rejected it.
        orphaned = np.isin(labels, self.orphaned())
        labels = np.where(orphaned, UNKNOWN, labels)
        samples = Samples(ids, keyframes, tracks, roles, labels, real[:, 0], real[:, 1:], embeddings)
        last_judged = self.value("SELECT last_judged FROM progress")
        inherited = [
            number for (number,) in self.rows(f"SELECT id FROM samples WHERE inherited AND {LEARNED}")
        ]
        samples = samples[~orphaned | (tracks != NO_TRACK)]
        return Snapshot(self.version(), last_judged, samples, self.classes(), inherited)

    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]:
        """The JPEG of each of these keyframes that is still there."""
        paths = {keyframe: frame_path(self.folder, keyframe) for keyframe in keyframes}
        return {keyframe: path.read_bytes() for keyframe, path in paths.items() if path.exists()}


def read_models(path: Path | None) -> tuple[ModelFile, ModelFile]:
    """The base model and its newest update, which may be itself, of a mission, a file or the shipped one."""
    if path is None or not path.is_dir():
        return (base := read_whole_model(path)), base
    with Mission(path) as mission:
        return mission.model(0), mission.newest_update()
