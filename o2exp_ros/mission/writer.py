"""The one writer of a mission. A file is always written before the row that names it."""

import fcntl
import hashlib
import logging
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path

from o2exp_ros.camera import Camera
from o2exp_ros.classes import UNKNOWN
from o2exp_ros.detections import NO_TRACK
from o2exp_ros.errors import InputError
from o2exp_ros.files import write_atomically
from o2exp_ros.mission.folder import DATABASE, Mission, frame_path, model_path
from o2exp_ros.mission.recovery import newest_sound, release_lost_classes, sound_base
from o2exp_ros.mission.schema import migrate
from o2exp_ros.mission.sightings import Sighted, note
from o2exp_ros.modelfile import ModelFile, read_whole_model
from o2exp_ros.samples import Keyframe, Samples
from o2exp_ros.settings import SampleSettings

_log = logging.getLogger(__name__)

# What a sample's score is worth drops by this with each later keyframe, so that old ones make room.
_AGEING = 1e-4

_NOTE_KEYFRAME = """
    INSERT INTO keyframes (stamp_ns, sha256) VALUES (?, ?)
    ON CONFLICT (sha256) DO UPDATE SET stored = 1 RETURNING id"""
_NOTE_FRAME = "INSERT OR IGNORE INTO counted_frames VALUES (?)"


def dated_folder() -> Path:
    return Path("missions") / f"{datetime.now().astimezone():%Y-%m-%d_%H%M%S}"


def starting_model(folder: Path, model: Path | None) -> ModelFile:
    """The model with which a dive in this folder starts. Checks both, and changes nothing."""
    if not (folder / DATABASE).exists():
        # An interrupted creation leaves a base model at most.
        ours = {folder / "models", folder / "frames", model_path(folder, 0)}
        if folder.is_file() or any(p not in ours and not p.name.startswith(".") for p in folder.rglob("*")):
            raise InputError(f"{folder}: exists and is not a mission; choose a new or empty folder")
        return read_whole_model(model)
    with Mission(folder) as mission:
        if model is not None and read_whole_model(model).checksum != mission.checksum(0):
            raise InputError(f"{folder}: was started with another model than {model}; leave the model out")
        base, _ = sound_base(mission, model)
        return base.updated(newest_sound(mission, base)[1])


def _lock(folder: Path) -> int:
    """A descriptor that holds the folder's lock until it is closed or the process ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        os.close(descriptor)
        raise InputError(f"{folder}: another o2exp process is writing to this mission") from error
    return descriptor


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder}: cannot write the mission: {nearest} is not a writable folder")
    if folder.exists():
        os.close(_lock(folder))


class MissionWriter(Mission):
    """Opens the mission, or creates it from `model` (by default the shipped one)."""

    def __init__(self, folder: Path, model: Path | None, settings: SampleSettings) -> None:
        self.settings = settings
        start = starting_model(folder, model)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = _lock(folder)
            for part in ("models", "frames"):
                (folder / part).mkdir(exist_ok=True)
            if not (folder / DATABASE).exists():
                _create(folder, start)
        except OSError as error:
            raise InputError(f"{folder}: cannot write the mission: {error.strerror}") from error
        super().__init__(folder)
        migrate(self._db)
        self.recover(model)

    def close(self) -> None:
        super().close()
        os.close(self._lock)

    def recover(self, spare: Path | None = None) -> None:
        """Make the newest model one that can be read, by going back to the last that can."""
        base, replaced = sound_base(self, spare)
        if replaced:
            write_atomically(model_path(self.folder, 0), base.to_bytes())
            _log.warning("%s was damaged, and has been restored", model_path(self.folder, 0))
        (version, model), lost = newest_sound(self, base), self.version()
        if version != lost:
            with self._db:
                release_lost_classes(self._db, self.folder / f"with-model-{lost}.sqlite", len(model.classes))
                self._add_model(
                    model if version else ModelFile({}, base.settings, base.classes, base.checksum)
                )
            _log.warning("%s is damaged; going on from model %d", model_path(self.folder, lost), version)
        self.classes = model.classes

    def _add_model(self, update: ModelFile) -> None:
        version = self.version() + 1
        write_atomically(model_path(self.folder, version), update.to_bytes())
        self._db.execute("INSERT INTO models (version, sha256) VALUES (?, ?)", (version, update.checksum))

    def note_frames(
        self, frames: Sequence[Sighted], camera: Camera, fingerprint: bytes | None = None
    ) -> bool:
        """Whether they are new. Frames with a fingerprint are counted once, however often they come."""
        with self._db:
            if new := fingerprint is None or self._db.execute(_NOTE_FRAME, (fingerprint,)).rowcount > 0:
                note(self._db, frames, camera)
        return new

    def add_keyframe(self, keyframe: Keyframe) -> None:
        """Buffer its samples, unless the mission has seen this very picture before."""
        digest = hashlib.sha256(keyframe.jpeg).hexdigest()
        if self._db.execute("SELECT 1 FROM keyframes WHERE sha256 = ?", (digest,)).fetchone():
            return
        with self._db:
            self._store(keyframe)
            emptied = self._evict()
        for number in emptied:
            frame_path(self.folder, number).unlink(missing_ok=True)

    def _store(self, keyframe: Keyframe) -> None:
        """A picture that is stored already keeps its tracked samples; the others are replaced."""
        samples, digest = keyframe.samples, hashlib.sha256(keyframe.jpeg).hexdigest()
        (number,) = self._db.execute(_NOTE_KEYFRAME, (keyframe.stamp_ns, digest)).fetchone()
        write_atomically(frame_path(self.folder, number), keyframe.jpeg)
        self._db.execute("DELETE FROM samples WHERE keyframe = ? AND track = ?", (number, NO_TRACK))
        columns = (c.tolist() for c in (samples.tracks, samples.labels, samples.scores, samples.xyxy))
        rows = zip(*columns, samples.embeddings.astype("<f2"), strict=True)
        self._db.executemany(
            "INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(number, *facts, *xyxy, embedding.tobytes()) for *facts, xyxy, embedding in rows],
        )

    def _evict(self) -> list[int]:
        """Bring the waiting samples within their limits, and return the keyframes left with none."""
        spare_views = self._db.execute(
            """DELETE FROM samples WHERE id IN (SELECT id FROM (
                   SELECT id, row_number() OVER (PARTITION BY track ORDER BY score DESC) AS rank
                   FROM samples WHERE label = ?) WHERE rank > ?) RETURNING keyframe""",
            (UNKNOWN, self.settings.views_per_track),
        ).fetchall()
        # Half the room is the newest samples', so that strong old junk cannot shut out a faint new animal.
        overflow = self._db.execute(
            """DELETE FROM samples WHERE id IN (
                   SELECT id FROM samples WHERE label = ?
                   ORDER BY row_number() OVER (ORDER BY id DESC) <= ? DESC, score + ? * keyframe DESC
                   LIMIT -1 OFFSET ?
               ) RETURNING keyframe""",
            (UNKNOWN, self.settings.capacity // 2, _AGEING, self.settings.capacity),
        ).fetchall()
        in_use = "SELECT 1 FROM samples WHERE keyframe = ? AND label >= ?"
        emptied = [
            k for (k,) in {*spare_views, *overflow} if not self._db.execute(in_use, (k, UNKNOWN)).fetchone()
        ]
        self._db.executemany("DELETE FROM samples WHERE keyframe = ?", [(k,) for k in emptied])
        self._db.executemany("UPDATE keyframes SET stored = 0 WHERE id = ?", [(k,) for k in emptied])
        return emptied

    def commit(
        self, update: ModelFile | None, parent_version: int, judged: Samples, taught: Sequence[Keyframe] = ()
    ) -> int:
        """Store the update, the samples' labels and taught frames, all or nothing. Returns the version."""
        if parent_version != self.version() or (update and update.base_checksum != self.checksum(0)):
            raise InputError(f"{self.folder}: the update was not made from this mission's newest model")
        with self._db:
            if update is not None:
                self.model(0).check_update(update)
                self._add_model(update)
            for keyframe in taught:
                self._store(keyframe)
            newest = int(judged.ids.max(initial=0))
            self._db.execute("UPDATE progress SET last_judged = max(last_judged, ?)", (newest,))
            learned = judged[judged.labels >= 0]
            for table, ids in (("samples", learned.ids), ("tracks", learned.tracks)):
                rows = zip(learned.labels.tolist(), ids.tolist(), strict=True)
                self._db.executemany(f"UPDATE {table} SET label = ? WHERE id = ? AND label < 0", rows)
        self.classes = self.classes if update is None else update.classes
        return self.version()


def _create(folder: Path, base: ModelFile) -> None:
    write_atomically(model_path(folder, 0), base.to_bytes())
    with closing(sqlite3.connect(":memory:")) as db:
        migrate(db)
        db.execute("INSERT INTO models (version, sha256) VALUES (0, ?)", (base.checksum,))
        db.commit()
        write_atomically(folder / DATABASE, db.serialize())
