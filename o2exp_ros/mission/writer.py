"""The one writer of a mission. A file is always written before the row that names it."""

import hashlib
import json
import logging
import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.geometry.camera import Camera
from o2exp_ros.mission.creation import create, lock, starting_model
from o2exp_ros.mission.reader import DATABASE, SNAPSHOT_PER_CLASS, Mission, frame_path, model_path
from o2exp_ros.mission.recovery import newest_sound, padded, sound_base
from o2exp_ros.mission.schema import migrate
from o2exp_ros.mission.sightings import Notebook, Sighted
from o2exp_ros.mission.updates import Result
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import NO_TRACK
from o2exp_ros.structures.samples import Keyframe, Samples

_log = logging.getLogger(__name__)

# What a sample's score is worth drops by this with each later keyframe, so that old ones make room.
_AGEING = 1e-4

_WHOLE = 0.7  # of its samples; learning leaves out a fringe
_NOTE_KEYFRAME = """
    INSERT INTO keyframes (stamp_ns, sha256) VALUES (?, ?)
    ON CONFLICT (sha256) DO UPDATE SET stored = 1 RETURNING id"""
_NOTE_FRAME = "INSERT OR IGNORE INTO counted_frames VALUES (?)"


class MissionWriter(Mission):
    """Opens the mission, or creates it from `model`: a file, an earlier mission, or else the shipped one."""

    def __init__(self, folder: Path, model: Path | None, settings: SampleSettings) -> None:
        self.settings = settings
        starting_model(folder, model)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = lock(folder)
            if not (folder / DATABASE).exists():
                create(folder, model)
            (folder / "frames").mkdir(exist_ok=True)  # an archive may have dropped it while it was empty
        except OSError as error:
            raise InputError(f"{folder}: cannot write the mission: {error.strerror}") from error
        super().__init__(folder)
        self._notebook = Notebook(self._db)
        self.recover(model)

    def _migrate(self) -> None:
        migrate(self._db)

    def close(self) -> None:
        super().close()
        os.close(self._lock)

    def transaction(self) -> sqlite3.Connection:
        return self._db

    def recover(self, spare: Path | None = None) -> None:
        """Make the newest model one that can be read, by going back to the last that can."""
        base, replaced = sound_base(self, spare)
        if replaced:
            write_atomically(model_path(self.folder, 0), base.to_bytes())
            _log.warning("%s was damaged, and has been restored", model_path(self.folder, 0))
        (version, model), lost = newest_sound(self, base), self.version()
        with self._db:
            note = "UPDATE models SET classes = ? WHERE version = ? AND classes IS NULL"
            self.rows(note, _described(model), version)
            if version != lost:
                self.restore(version, f"went back to model {version}, because model {lost} is damaged")
                self.rows("UPDATE progress SET last_judged = 0")  # so that its classes are learned again
                _log.warning("%s is damaged; going on from model %d", model_path(self.folder, lost), version)

    def restore(self, version: int, note: str) -> None:
        """Within a transaction, make a copy of an earlier model the newest."""
        copy = padded(self.model(0), self.model(version), self.trained_classes(self.version()))
        (original,) = self.rows(
            "SELECT coalesce(copy_of, version) FROM models WHERE version = ?", version
        ).fetchone()
        self._add_model(copy, note, self.rolled_back(version), original)

    def _add_model(
        self, update: ModelFile, note: str, rolled_back: list[int], copy_of: int | None = None
    ) -> None:
        version = self.version() + 1
        write_atomically(model_path(self.folder, version), update.to_bytes())
        insert = """INSERT INTO models (version, sha256, note, copy_of, classes, rolled_back)
                    VALUES (?, ?, ?, ?, ?, ?)"""
        self.rows(
            insert, version, update.checksum, note, copy_of, _described(update), json.dumps(rolled_back)
        )

    def note_action(self, action: str, facts: list[Any], words: str) -> None:
        self.rows(
            "INSERT INTO actions (action, facts, words) VALUES (?, ?, ?)", action, json.dumps(facts), words
        )

    def note_facts(self, **facts: str) -> None:
        with self._db:
            changed = [(name, value) for name, value in facts.items() if self.fact(name) != value]
            self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", changed)

    def note_frames(
        self, frames: Sequence[Sighted], camera: Camera, fingerprint: bytes | None = None
    ) -> bool:
        """Whether they are new. Frames with a fingerprint are counted once, however often they come."""
        with self._db:
            if new := fingerprint is None or self._db.execute(_NOTE_FRAME, (fingerprint,)).rowcount > 0:
                for frame in frames:
                    self._notebook.note(frame, camera)
        return new

    def add_portraits(self, portraits: Keyframe) -> None:
        with self._db:
            self._notebook.keep_portraits(portraits)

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

    def commit(self, result: Result) -> int:
        """Store the update, the samples' labels and taught frames, all or nothing. Returns the version."""
        update, version = result.model, self.version()
        if result.parent_version != version or (update and update.base_checksum != self.checksum(0)):
            raise InputError(f"{self.folder}: the update was not made from this mission's newest model")
        rolled_back, trained = self.rolled_back(version), self.trained_classes(version)
        orphaned = self.orphaned()
        with self._db:
            if update is not None:
                self.model(0).check_update(update)
                # Without the review, which could not be undone once it was in the model.
                unreviewed = replace(update, classes=trained + update.classes[len(trained) :])
                self._add_model(unreviewed, result.note, rolled_back)
            for keyframe in result.taught:
                self._store(keyframe)
            newest = int(result.judged.ids.max(initial=0))
            self._db.execute("UPDATE progress SET last_judged = max(last_judged, ?)", (newest,))
            learned, named = (part[part.labels >= 0] for part in (result.judged, result.recognised))
            for label in orphaned:
                self._hand_down(label, learned)
            free = f"label IN ({', '.join(map(str, [UNKNOWN, *orphaned]))})"
            for table, ids, labels in (
                ("samples", learned.ids, learned.labels),
                ("tracks", learned.tracks, learned.labels),
                ("tracks", named.tracks, named.labels),
            ):
                rows = zip(labels.tolist(), ids.tolist(), strict=True)
                self._db.executemany(f"UPDATE {table} SET label = ? WHERE id = ? AND {free}", rows)
        return self.version()

    def _hand_down(self, label: int, learned: Samples) -> None:
        """A rolled-back class that has been learned anew, whole, passes on its unsampled tracks too."""
        own = [number for (number,) in self.rows("SELECT id FROM samples WHERE label = ?", label)]
        for heir, count in Counter(learned.labels[np.isin(learned.ids, own)].tolist()).most_common(1):
            if count >= _WHOLE * min(len(own), SNAPSHOT_PER_CLASS):
                unsampled = "label = ? AND id NOT IN (SELECT track FROM samples)"
                self.rows(f"UPDATE tracks SET label = ? WHERE {unsampled}", heir, label)


def _described(model: ModelFile) -> str:
    return json.dumps([(info.name, info.origin) for info in model.classes])
