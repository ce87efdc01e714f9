"""Which recording a frame belongs to, and what the mission has of it already."""

import json
import time
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import cast

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.archive import BAGS, VIDEO
from o2exp_ros.mission.database import DATABASE
from o2exp_ros.mission.reader import Mission, StoredRecording
from o2exp_ros.structures.classes import name_key
from o2exp_ros.structures.observation import FrameInfo, Source, SourceKind
from o2exp_ros.structures.times import shown_time

_SAME_SESSION_S = 300.0  # a live source that is back within this time goes on in the same recording


def is_open(recording: StoredRecording) -> bool:
    """Whether more frames of its live source would belong to it."""
    return abs(time.time() - recording.last_read) < _SAME_SESSION_S


def recording_of(mission: Mission, source: Source) -> int | None:
    """None if it is a new one."""
    found = mission.value("SELECT max(id) FROM recordings WHERE key = ?", source.key)
    if source.kind == SourceKind.FILE or found is None:
        return cast(int | None, found)
    last = mission.last_recording()
    return last.id if last and last.id == found and is_open(last) else None


def add_recording(mission: Mission, info: FrameInfo, settings: str) -> int:
    source, taken = info.source, {name_key(recording.name) for recording in mission.recordings()}
    name = source.name if source.kind == SourceKind.FILE else f"{source.name} at {shown_time(info.stamp_ns)}"
    free = next(n for n in chain([name], (f"{name} ({n})" for n in count(2))) if name_key(n) not in taken)
    insert = """INSERT INTO recordings (name, kind, key, width, height, settings, model)
                VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id"""
    return int(
        mission.value(insert, free, source.kind, source.key, *info.size_wh, settings, mission.version())
    )


def note_reading(mission: Mission, recording: int, source: Source, stamps_ns: Sequence[int]) -> None:
    """It is being read now, from there, and has frames with these stamps."""
    update = "UPDATE recordings SET last_read = ?, location = ?, options = nullif(?, '') WHERE id = ?"
    mission.rows(update, time.time(), source.location, source.options, recording)
    if stamps_ns:
        update = """UPDATE recordings SET start_ns = min(?1, coalesce(start_ns, ?1)),
                    end_ns = max(?2, coalesce(end_ns, ?2)) WHERE id = ?3"""
        start_ns = source.start_ns if source.kind == SourceKind.FILE else min(stamps_ns)
        mission.rows(update, start_ns, max(stamps_ns), recording)


def next_number(mission: Mission, recording: int) -> int:
    return int(
        mission.value("SELECT coalesce(max(number) + 1, 0) FROM frames WHERE recording = ?", recording)
    )


def stored_frame(mission: Mission, info: FrameInfo) -> int | None:
    """The id of this very frame."""
    return cast(int | None, mission.value("SELECT id FROM frames WHERE fingerprint = ?", info.fingerprint))


def tracked_boxes(mission: Mission, frame: int) -> tuple[np.ndarray, np.ndarray]:
    """The tracks (N,) and boxes (N, 4) that are stored for this frame."""
    query = "SELECT track, x0, y0, x1, y1 FROM detections WHERE frame = ? AND track NOT NULL"
    rows = np.array(mission.rows(query, frame).fetchall(), np.int64).reshape(-1, 5)
    return rows[:, 0], rows[:, 1:].astype(np.float32)


def has_later_frames(mission: Mission, frame: int) -> bool:
    query = """SELECT 1 FROM frames AS this JOIN frames AS later USING (recording)
               WHERE this.id = ? AND later.number > this.number"""
    return bool(mission.value(query, frame))


def take_over(mission: Mission, frame: int, info: FrameInfo) -> int | None:
    """The recording of a stored frame, if the source is that very folder or file, since changed or grown."""
    query = """SELECT recording FROM frames JOIN recordings ON recordings.id = recording
               WHERE frames.id = ? AND location = ?"""
    recording = mission.value(query, frame, info.source.location)
    # Another video under the same name may begin alike, but does not hold the whole of the first.
    if recording is None or (not info.image and has_later_frames(mission, frame)):
        return None
    mission.rows("UPDATE recordings SET key = ? WHERE id = ?", info.source.key, recording)
    return int(recording)


def check_countable(folder: Path, source: Source) -> None:
    """Refuse a file that would be counted twice, or would give its recording a second clock."""
    if not (folder / DATABASE).exists():
        return
    with Mission(folder) as mission:
        earlier = mission.rows(
            "SELECT start_ns, options FROM recordings WHERE key = ?", source.key
        ).fetchone()
        has_dived = any(recording.kind != SourceKind.FILE for recording in mission.recordings())
    if has_dived and any(
        Path(source.location).resolve().is_relative_to(folder.resolve() / kept) for kept in (VIDEO, BAGS)
    ):
        raise InputError(
            f"{source.location}: was counted in this mission during the dive; choose a new --mission"
        )
    if (
        earlier
        and earlier[0] is not None
        and (earlier[0], _fps(earlier[1])) != (source.start_ns, _fps(source.options))
    ):
        raise InputError(
            f"{source.location}: is in this mission already, from {shown_time(earlier[0])} and with --fps "
            f"{_fps(earlier[1]):g}; give the same --start-time and --fps, or choose a new --mission"
        )


def _fps(options: str) -> float:
    return float(json.loads(options)[1]["fps"])
