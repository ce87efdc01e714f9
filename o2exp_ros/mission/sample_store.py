"""The mission's samples and their keyframes, kept within limits. It writes in its caller's transaction."""

import hashlib
from collections.abc import Sequence

from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.mission.embeddings import embedder_number
from o2exp_ros.mission.reader import EXAMPLE, LEARNED, SNAPSHOT_PER_CLASS, WAITING, Mission, frame_path
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.structures.classes import UNKNOWN
from o2exp_ros.structures.detections import NO_TRACK
from o2exp_ros.structures.samples import Keyframe, Role, Samples

# What a sample's score is worth drops by this with each later keyframe, so that old ones make room.
_AGEING = 1e-4
_LEARNED_PER_CLASS = SNAPSHOT_PER_CLASS + 20  # a person may remove some
_COMPARISONS_PER_ROLE = 3000
_UNPINNED = f"{WAITING} AND id > (SELECT pinned FROM progress)"
_NOTE_KEYFRAME = """
    INSERT INTO keyframes (stamp_ns, sha256) VALUES (?, ?)
    ON CONFLICT (sha256) DO UPDATE SET stored = 1 RETURNING id"""


class SampleStore:
    def __init__(self, mission: Mission, settings: SampleSettings) -> None:
        self._mission, self.settings = mission, settings
        self.emptied: list[int] = []  # keyframes whose files are to go once the transaction is stored

    def add(self, keyframe: Keyframe) -> None:
        """Buffer its samples, unless the mission has seen this very picture before."""
        digest = hashlib.sha256(keyframe.jpeg).hexdigest()
        if not self._mission.value("SELECT 1 FROM keyframes WHERE sha256 = ?", digest):
            self.store(keyframe)
            self._evict()

    def store(self, keyframe: Keyframe) -> None:
        """A picture that is stored already keeps its tracked samples; the others are replaced."""
        mission, samples = self._mission, keyframe.samples
        number = mission.value(_NOTE_KEYFRAME, keyframe.stamp_ns, hashlib.sha256(keyframe.jpeg).hexdigest())
        write_atomically(frame_path(mission.folder, number), keyframe.jpeg)
        mission.rows("DELETE FROM samples WHERE keyframe = ? AND track IS NULL", number)
        insert = f"""INSERT INTO samples
                         (keyframe, track, role, class, score, x0, y0, x1, y1, embedder, embedding)
                     VALUES (?, nullif(?, {NO_TRACK}), ?, nullif(?, {UNKNOWN}), ?, ?, ?, ?, ?, ?, ?)"""
        embedder = embedder_number(mission, keyframe.embedder)
        columns = (
            c.tolist() for c in (samples.tracks, samples.roles, samples.labels, samples.scores, samples.xyxy)
        )
        for *facts, xyxy, embedding in zip(*columns, samples.embeddings.astype("<f2"), strict=True):
            mission.rows(insert, number, *facts, *xyxy, embedder, embedding.tobytes())

    def pin(self) -> None:
        """Those that wait now stay, and later ones have the limits to themselves."""
        self._mission.rows("UPDATE progress SET pinned = (SELECT coalesce(max(id), 0) FROM samples)")

    def unpin(self) -> None:
        self._mission.rows("UPDATE progress SET pinned = 0")
        self._evict()

    def label(self, learned: Samples, orphaned: Sequence[int]) -> None:
        """Give waiting samples their classes. A class keeps only its best; the others' tracks have crops."""
        free = f"(class IS NULL OR class IN ({', '.join(map(str, orphaned))}))"
        for number, label in zip(learned.ids.tolist(), learned.labels.tolist(), strict=True):
            self._mission.rows(f"UPDATE samples SET class = ? WHERE id = ? AND {free}", label, number)
        spare = f"""SELECT id FROM (
                        SELECT id, row_number() OVER (PARTITION BY class ORDER BY score DESC, id DESC) AS rank
                        FROM samples WHERE {LEARNED} AND track IN (SELECT track FROM crops)
                    ) WHERE rank > ?"""
        self._delete(spare, _LEARNED_PER_CLASS)
        for role in (Role.SEABED, Role.REFERENCE):
            old = (
                f"SELECT id FROM samples WHERE role = ? AND NOT {EXAMPLE} ORDER BY id DESC LIMIT -1 OFFSET ?"
            )
            self._delete(old, role, _COMPARISONS_PER_ROLE)

    def _evict(self) -> None:
        spare_views = f"""SELECT id FROM (
                              SELECT id, row_number() OVER (PARTITION BY track ORDER BY score DESC) AS rank
                              FROM samples WHERE {_UNPINNED}
                          ) WHERE rank > ?"""
        self._delete(spare_views, self.settings.views_per_track)
        # Half the room is the newest samples', so that strong old junk cannot shut out a faint new animal.
        overflow = f"""SELECT id FROM samples WHERE {_UNPINNED}
                       ORDER BY row_number() OVER (ORDER BY id DESC) <= ? DESC, score + ? * keyframe DESC
                       LIMIT -1 OFFSET ?"""
        self._delete(overflow, self.settings.capacity // 2, _AGEING, self.settings.capacity)

    def _delete(self, chosen: str, *values: float) -> None:
        """These samples, and the keyframes that are left with nothing to learn from."""
        mission = self._mission
        for (keyframe,) in set(
            mission.rows(f"DELETE FROM samples WHERE id IN ({chosen}) RETURNING keyframe", *values)
        ):
            if not mission.value(
                f"SELECT 1 FROM samples WHERE keyframe = ? AND ({WAITING} OR {EXAMPLE})", keyframe
            ):
                mission.rows("DELETE FROM samples WHERE keyframe = ?", keyframe)
                mission.rows("UPDATE keyframes SET stored = 0 WHERE id = ?", keyframe)
                self.emptied.append(keyframe)
