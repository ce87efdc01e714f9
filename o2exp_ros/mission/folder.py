"""A mission folder, open for reading. This is safe while its one writer is at work."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from o2exp_ros.classes import UNKNOWN, ClassInfo
from o2exp_ros.errors import InputError
from o2exp_ros.mission.schema import FORMAT_VERSION
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.samples import Samples, Snapshot

DATABASE = "mission.sqlite"
_SNAPSHOT_PER_CLASS = 100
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
        except sqlite3.DatabaseError as error:
            raise InputError(f"{folder / DATABASE}: cannot read the mission: {error}") from error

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

    def newest_model(self) -> ModelFile:
        """The whole of it."""
        return self.model(0).updated(self.model(self.version()))

    def class_counts(self, classes: Sequence[ClassInfo]) -> list[int]:
        """How many tracks each class has."""
        counts = dict(self._db.execute("SELECT label, count(*) FROM tracks GROUP BY label"))
        return [counts.get(info.id, 0) for info in classes]

    def places(self) -> np.ndarray:
        """East and north (N, 2) on the seabed of the sightings that have a class and a place."""
        query = """SELECT seabed_east, seabed_north FROM sightings JOIN tracks ON id = track
                   WHERE label >= 0 AND seabed_east IS NOT NULL"""
        return np.array(self._db.execute(query).fetchall()).reshape(-1, 2)

    def first_free_track(self) -> int:
        query = "SELECT max(id) FROM (SELECT max(id) AS id FROM tracks UNION SELECT max(track) FROM samples)"
        return int(self._db.execute(query).fetchone()[0] or 0) + 1

    def snapshot(self) -> Snapshot:
        """The waiting samples, the best of each learned class, and the newest kept for comparison."""
        rows = self._db.execute(
            """SELECT id, keyframe, track, label, score, x0, y0, x1, y1, embedding FROM samples JOIN (
                   SELECT id, row_number() OVER (
                       PARTITION BY label ORDER BY score * (label >= 0) DESC, id DESC
                   ) AS rank FROM samples
               ) USING (id) WHERE label = ? OR rank <= iif(label < 0, ?, ?) ORDER BY id""",
            (UNKNOWN, _SNAPSHOT_COMPARISONS, _SNAPSHOT_PER_CLASS),
        ).fetchall()
        whole = np.array([row[:4] for row in rows], np.int64).reshape(-1, 4)
        real = np.array([row[4:9] for row in rows], np.float32).reshape(-1, 5)
        embeddings = np.array([np.frombuffer(row[9], "<f2") for row in rows] or np.zeros((0, 0)), np.float32)
        ids, keyframes, tracks, labels = whole.T
        samples = Samples(ids, keyframes, tracks, labels, real[:, 0], real[:, 1:], embeddings)
        (last_judged,) = self._db.execute("SELECT last_judged FROM progress").fetchone()
        return Snapshot(self.version(), last_judged, samples)

    def frames(self, keyframes: Sequence[int]) -> dict[int, bytes]:
        """The JPEG of each of these keyframes that is still there."""
        paths = {keyframe: frame_path(self.folder, keyframe) for keyframe in keyframes}
        return {keyframe: path.read_bytes() for keyframe, path in paths.items() if path.exists()}
