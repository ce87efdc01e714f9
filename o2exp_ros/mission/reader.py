"""A mission folder, open for reading. This is safe while its one writer is at work."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.review import Review
from o2exp_ros.mission.schema import FORMAT_VERSION, migrate
from o2exp_ros.mission.updates import Snapshot
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN, ClassInfo, with_discovered
from o2exp_ros.structures.samples import Samples

DATABASE = "mission.sqlite"
# The tracks that are taken for animals: not a flicker of a few frames, and not struck out by a person.
COUNTED = "coalesce(seconds, 1) >= 0.15 AND id NOT IN removed_tracks"
SNAPSHOT_PER_CLASS = 100
_SNAPSHOT_COMPARISONS = 1500


def model_path(folder: Path, version: int) -> Path:
    return folder / "models" / f"{version:04}.safetensors"


def frame_path(folder: Path, keyframe: int) -> Path:
    return folder / "frames" / f"{keyframe:06}.jpg"


class Mission:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / DATABASE).is_file():
            raise InputError(
                f"{folder}: not a mission ({'no ' + DATABASE if folder.exists() else 'no such folder'})"
            )
        try:
            self._db = sqlite3.connect(folder / DATABASE, timeout=30)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT_VERSION:
                raise InputError(f"{folder}: mission format {found} needs a newer o2exp")
            self.version()
            if found < FORMAT_VERSION:
                self._migrate()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{folder / DATABASE}: cannot read the mission: {error}") from error

    def _migrate(self) -> None:
        """A reader leaves the file as it is."""
        migrate(self.freeze())

    def freeze(self) -> sqlite3.Connection:
        """From now on read a temporary copy, so that a long read holds up no writer."""
        live, self._db = self._db, sqlite3.connect("")
        live.backup(self._db)
        live.close()
        return self._db

    def rows(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(query, values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def version(self) -> int:
        """The newest model's. The base model is 0."""
        return int(self._db.execute("SELECT max(version) FROM models").fetchone()[0])

    def model(self, version: int) -> ModelFile:
        path = model_path(self.folder, version)
        if (model := ModelFile.read(path)).checksum != self.checksum(version):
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
            return tuple(ClassInfo(n, name, origin) for n, (name, origin) in enumerate(json.loads(noted)))
        try:
            return self.model(version).classes
        except InputError:
            if not version:
                raise
        # Format 1 names the classes in the model alone. Those of a damaged one live on as labels.
        earlier = self.trained_classes(version - 1)
        highest = "SELECT max(label) FROM (SELECT label FROM samples UNION SELECT label FROM tracks)"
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
        return [label for label in self.rolled_back(self.version()) if unrolled[label].fate != BACKGROUND]

    def review(self) -> Review:
        actions = self.rows("SELECT action, facts FROM actions WHERE NOT undone ORDER BY id")
        return Review.of((action, json.loads(facts)) for action, facts in actions)

    def last_action(self) -> tuple[int, str, list[Any], str] | None:
        """The one that can be undone: its id, name, facts and words.

        An earlier mission's cannot be, nor a rollback that an update has built on.
        """
        query = """SELECT id, action, facts, words FROM actions WHERE NOT undone AND id > ? AND NOT (
                       action = 'rollback'
                       AND json_extract(facts, '$[0]')
                           < (SELECT max(version) FROM models WHERE copy_of IS NULL)
                   ) ORDER BY id DESC"""
        last = self.rows(query, int(self.fact("inherited actions") or 0)).fetchone()
        return last and (last[0], last[1], json.loads(last[2]), last[3])

    def classes(self, version: int | None = None) -> tuple[ClassInfo, ...]:
        """All that the mission has had, as reviewed, and as they stand with this model or the newest."""
        newest = self.version()
        return self.review().applied(
            self.trained_classes(newest), self.rolled_back(newest if version is None else version)
        )

    def span(self) -> tuple[int, int]:
        """The stamps between which frames were counted, in whole seconds; both 0 if none were."""
        seconds = "SELECT second FROM states UNION ALL SELECT first_stamp_ns / 1000000000 FROM tracks"
        first, last = self.rows(f"SELECT min(second), max(second) + 1 FROM ({seconds})").fetchone()
        return (first or 0) * 10**9, (last or 0) * 10**9

    def fact(self, name: str) -> str:
        return str(self.rows("SELECT max(value) FROM facts WHERE name = ?", name).fetchone()[0] or "")

    def newest_update(self) -> ModelFile:
        """With the classes as reviewed."""
        newest = self.model(self.version())
        return newest.with_classes(self.classes()[: len(newest.classes)])

    def newest_model(self) -> ModelFile:
        """The whole of it."""
        return self.model(0).updated(self.newest_update())

    def class_counts(self, classes: Sequence[ClassInfo]) -> list[int]:
        """How many tracks each of `classes()` has. A merged class's go to the one that it joined."""
        counts = dict(self.rows(f"SELECT label, count(*) FROM tracks WHERE {COUNTED} GROUP BY label"))
        return [sum(counts.get(c.id, 0) for c in classes if c.counts_as == info.id) for info in classes]

    def first_free_track(self) -> int:
        query = "SELECT max(id) FROM (SELECT max(id) AS id FROM tracks UNION SELECT max(track) FROM samples)"
        return int(self._db.execute(query).fetchone()[0] or 0) + 1

    def snapshot(self) -> Snapshot:
        """The waiting samples, the best of each learned class, and the newest kept for comparison."""
        rows = self._db.execute(
            """SELECT id, keyframe, track, label, score, x0, y0, x1, y1, embedding FROM samples JOIN (
                   SELECT id, row_number() OVER (
                       PARTITION BY label ORDER BY score * (label >= 0) DESC, id DESC
                   ) AS rank FROM samples WHERE id NOT IN removed_samples AND track NOT IN removed_tracks
               ) USING (id) WHERE label = ? OR rank <= iif(label < 0, ?, ?) ORDER BY id""",
            (UNKNOWN, _SNAPSHOT_COMPARISONS, SNAPSHOT_PER_CLASS),
        ).fetchall()
        whole = np.array([row[:4] for row in rows], np.int64).reshape(-1, 4)
        real = np.array([row[4:9] for row in rows], np.float32).reshape(-1, 5)
        embeddings = np.array([np.frombuffer(row[9], "<f2") for row in rows] or np.zeros((0, 0)), np.float32)
        ids, keyframes, tracks, labels = whole.T
        samples = Samples(ids, keyframes, tracks, labels, real[:, 0], real[:, 1:], embeddings)
        (last_judged,) = self._db.execute("SELECT last_judged FROM progress").fetchone()
        # The samples of a class that was rolled back wait again, if a dive gave them and no one rejected it.
        orphaned = np.isin(labels, self.orphaned())
        samples = replace(samples, labels=np.where(orphaned, UNKNOWN, labels))[~orphaned | (tracks >= 0)]
        return Snapshot(self.version(), last_judged, samples, self.classes())

    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]:
        """The JPEG of each of these keyframes that is still there."""
        paths = {keyframe: frame_path(self.folder, keyframe) for keyframe in keyframes}
        return {keyframe: path.read_bytes() for keyframe, path in paths.items() if path.exists()}
