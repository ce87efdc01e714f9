"""The one writer of a mission. A file is always written before the row that names it."""

import json
import logging
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.mission import looks
from o2exp_ros.mission.animals import unsampled_tracks
from o2exp_ros.mission.creation import create, lock, starting_model
from o2exp_ros.mission.database import (
    DATABASE,
    marked_in_use,
    naming_database,
    open_for_writing,
    use_write_ahead_log,
)
from o2exp_ros.mission.embeddings import store_embedding
from o2exp_ros.mission.lessons import add_lesson, settle_lesson, take_lesson
from o2exp_ros.mission.reader import LEARNED, SNAPSHOT_PER_CLASS, Mission, frame_path, model_path
from o2exp_ros.mission.recovery import newest_sound, padded, sound_base
from o2exp_ros.mission.sample_store import SampleStore
from o2exp_ros.mission.schema import begin_migration
from o2exp_ros.mission.updates import Lesson, Result, Snapshot, TrackCrop
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.structures.samples import Samples

_log = logging.getLogger(__name__)

_WHOLE = 0.7  # of its samples; learning leaves out a fringe


class MissionWriter(Mission):
    """Opens the mission, or creates it from `model`: a file, an earlier mission, or else the shipped one.

    An older format is migrated with the first change that succeeds.
    """

    def __init__(
        self, folder: Path, model: Path | None = None, settings: SampleSettings | None = None
    ) -> None:
        starting_model(folder, model)
        with ExitStack() as held:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                held.callback(os.close, lock(folder))
                if not (folder / DATABASE).exists():
                    create(folder, model)
                (folder / "frames").mkdir(exist_ok=True)  # an archive may have dropped it while it was empty
            except OSError as error:
                raise InputError(f"{folder}: cannot write the mission: {error.strerror}") from error
            held.enter_context(marked_in_use(folder))
            super().__init__(folder)
            held.callback(self._db.close)
            self._depth = 0  # of transactions
            self.samples = SampleStore(self, settings or SampleSettings())
            self.recover(model)
            self._held = held.pop_all()

    def _connect(self) -> sqlite3.Connection:
        return open_for_writing(self.folder)

    def close(self) -> None:
        self._held.close()

    def write_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        self._db.executemany(query, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on the disk when the outermost one ends."""
        with naming_database(self.folder):
            is_migrating = not self._depth and self._db.in_transaction
            self._db.execute("SAVEPOINT change")
            self._depth += 1
            try:
                yield
                self._db.execute("COMMIT" if self._depth == 1 else "RELEASE change")
            except BaseException:
                self.samples.emptied.clear()
                if self._db.in_transaction:  # a full disk ends it by itself
                    self._db.execute("ROLLBACK TO change")
                    self._db.execute("RELEASE change")
                elif is_migrating:
                    begin_migration(self._db)
                raise
            finally:
                self._depth -= 1
            if is_migrating:
                use_write_ahead_log(self._db)
        while not self._depth and self.samples.emptied:
            frame_path(self.folder, self.samples.emptied.pop()).unlink(missing_ok=True)

    def recover(self, spare: Path | None = None) -> None:
        """Make the newest model one that can be read, by going back to the last that can."""
        base, replaced = sound_base(self, spare)
        if replaced:
            write_atomically(model_path(self.folder, 0), base.to_bytes())
            _log.warning("%s was damaged, and has been restored", model_path(self.folder, 0))
        (version, model), lost = newest_sound(self, base), self.version()
        self.rows(
            "UPDATE models SET classes = ? WHERE version = ? AND classes IS NULL", _described(model), version
        )
        if version != lost:
            with self.transaction():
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

    def note_facts(self, **facts: str) -> None:
        with self.transaction():
            changed = [(name, value) for name, value in facts.items() if self.fact(name) != value]
            self.write_many("INSERT OR REPLACE INTO facts VALUES (?, ?)", changed)

    def pin(self) -> Snapshot:
        """The samples to update from, none of which is evicted until `unpin` or the next `pin`."""
        with self.transaction():
            self.samples.unpin()
            self.samples.pin()
        return self.snapshot()

    def unpin(self) -> None:
        with self.transaction():
            self.samples.unpin()

    def crops_to_look_at(self, embedder: str, most: int) -> list[TrackCrop]:
        return looks.crops_to_look_at(self, embedder, most)

    def embeddings(self, embedder: str) -> dict[int, np.ndarray]:
        return looks.sampled_embeddings(self, embedder)

    def add_embeddings(self, embedder: str, embeddings: Mapping[int, np.ndarray]) -> None:
        with self.transaction():
            for track, embedding in embeddings.items():
                store_embedding(self, track, embedder, embedding)

    def add_lesson(self, lesson: Lesson, author: str) -> None:
        with self.transaction():
            add_lesson(self, lesson, author)

    def lesson(self, number: int) -> Lesson:
        with self.transaction():
            return take_lesson(self, number)

    def commit(self, result: Result) -> int:
        """Store the update, the samples' labels and taught frames, all or nothing. Returns the version."""
        update, version = result.model, self.version()
        if result.parent_version != version or (update and update.base_checksum != self.checksum(0)):
            raise InputError(f"{self.folder}: the update was not made from this mission's newest model")
        rolled_back, trained = self.rolled_back(version), self.trained_classes(version)
        orphaned, learned = self.orphaned(), result.judged.learned
        with self.transaction():
            if update is not None:
                self.model(0).check_update(update)
                # Without the review, which could not be undone once it was in the model.
                unreviewed = replace(update, classes=trained + update.classes[len(trained) :])
                self._add_model(unreviewed, result.note, rolled_back)
            for keyframe in result.taught:
                self.samples.store(keyframe)
            looks.note_suggestions(self, result.suggestions)
            settle_lesson(self, result.lesson, result.note, learned=update is not None)
            self.rows(
                "UPDATE progress SET last_judged = max(last_judged, ?)", int(result.judged.ids.max(initial=0))
            )
            for label in orphaned:
                self._hand_down(label, learned)
            for named in (learned, result.recognised.learned):
                self._assign(zip(named.tracks.tolist(), named.labels.tolist(), strict=True))
            self.samples.label(learned, orphaned)
        if update is not None and version > 1:
            self._thin(version - 1)  # the two newest stay whole, so that either can stand in for the other
        return self.version()

    def _thin(self, version: int) -> None:
        with suppress(InputError, OSError):  # it only saves room
            model, later = self.model(version), self.model(version + 1)
            if (thin := model.thinned(later)).filled(later).checksum == model.checksum:
                write_atomically(model_path(self.folder, version), thin.to_bytes())

    def _assign(self, labels: Iterable[tuple[int, int]]) -> None:
        """A track whose views were given two classes keeps the first."""
        version = self.version()
        rows = ((track, label, version) for track, label in dict(reversed(list(labels))).items())
        self.write_many("INSERT OR REPLACE INTO assignments VALUES (?, ?, ?)", rows)

    def _hand_down(self, label: int, learned: Samples) -> None:
        """A rolled-back class that has been learned anew, whole, passes on its other tracks too."""
        own = [
            number for (number,) in self.rows(f"SELECT id FROM samples WHERE {LEARNED} AND class = ?", label)
        ]
        for heir, count in Counter(learned.labels[np.isin(learned.ids, own)].tolist()).most_common(1):
            if count >= _WHOLE * min(len(own), SNAPSHOT_PER_CLASS):
                self._assign((track, heir) for track in unsampled_tracks(self, label))


def _described(model: ModelFile) -> str:
    return json.dumps([(info.name, info.origin) for info in model.classes])
