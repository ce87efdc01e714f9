"""The review actions. Each is checked, then noted as a decision, which `undo` strikes out."""

import inspect
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.reader import Mission, StoredRecording
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.structures.classes import UNKNOWN, ClassInfo, clean_name, label_of, listed, name_key
from o2exp_ros.structures.times import is_time_of_day, parse_time, shown_time

Done = tuple[list[Any], str]  # the facts to note, and what was done in words


class Request(NamedTuple):
    action: str
    arguments: Sequence[str] = ()
    recording: str = ""  # the name or number of the one whose site or transect is meant
    author: str = ""


class Now(NamedTuple):
    """Where a live dive is."""

    recording: int  # it may not have begun yet
    stamp_ns: int


class _Actions:
    def __init__(self, mission: MissionWriter, wanted: str, now: Now | None) -> None:
        self._mission, self._wanted, self._now, self._review = mission, wanted, now, mission.review()
        self._recordings = {recording.id: recording for recording in mission.recordings()}
        self.recording: int | None = None  # that the action was about
        self._classes = listed(mission.classes())

    def _class(self, name: str) -> ClassInfo:
        found = [info for info in self._classes if name_key(info.name) == name_key(name)]
        if not found:
            raise InputError(
                f"there is no class {name!r}; there are {', '.join(c.name for c in self._classes)}"
            )
        return found[0]

    def _choose(self, time: str = "", likely: Sequence[int] = ()) -> int:
        """The recording that was asked for, is being made, is likely or holds the time; or the last read."""
        if self._wanted:
            self.recording = find_recording(self._mission, self._wanted).id
            return self.recording
        stamp_ns = parse_time(time) if time else 0
        holding = [
            r.id
            for r in self._recordings.values()
            if is_time_of_day(stamp_ns) and r.start_ns <= stamp_ns <= r.end_ns
        ]
        last = self._mission.last_recording()
        otherwise = [self._now.recording] if self._now else [*likely, last.id if last else 1]
        self.recording = next((n for n in otherwise if n in holding), [*holding, *otherwise][0])
        return self.recording

    def _where(self) -> str:
        if (recording := self._recordings.get(self.recording or 0)) is None:
            return " in the coming recording" * bool(self._recordings)
        return f" in {recording.name}" * (len(self._recordings) > 1)

    def _time(self, text: str, recording: int) -> int:
        if not text and (self._now is None or self._now.recording != recording):
            raise InputError("the dive is over, so give the time: ISO 8601, or seconds into a recording")
        if not text and self._now:
            return self._now.stamp_ns
        stamp_ns, start_ns = (
            parse_time(text),
            self._recordings[recording].start_ns if recording in self._recordings else 0,
        )
        return stamp_ns if is_time_of_day(stamp_ns) else stamp_ns + start_ns

    def rename(self, old: str, new: str) -> Done:
        info, new = self._class(old), clean_name(new)
        if label_of(self._classes, new) not in (UNKNOWN, info.id):
            raise InputError(f"there is a class {new!r} already; merge the two instead")
        if re.fullmatch(r"unknown|novel_\d+", name_key(new)):
            raise InputError(f"{new!r} is kept for what has no name yet")
        return [info.id, new], f"renamed {info.name} to {new}"

    def merge(self, name: str, into: str) -> Done:
        info, target = self._class(name), self._class(into)
        if info == target:
            raise InputError(f"{info.name} cannot be merged into itself")
        return [info.id, target.id], f"merged {info.name} into {target.name}"

    def reject(self, name: str) -> Done:
        return [(info := self._class(name)).id], f"rejected {info.name}"

    def approve(self, name: str) -> Done:
        return [(info := self._class(name)).id], f"approved {info.name}"

    def remove(self, sample: str) -> Done:
        """A track's number, or s and a taught sample's."""
        kind = "sample" if sample.startswith("s") else "track"
        number = int(found[1]) if (found := re.fullmatch(r"s?(\d{1,18})", sample)) else -1
        tables = ["samples WHERE id"] if kind == "sample" else ["tracks WHERE id", "samples WHERE track"]
        if number < 0 or not any(
            self._mission.rows(f"SELECT 1 FROM {t} = ?", number).fetchone() for t in tables
        ):
            raise InputError(f"there is no sample {sample!r}; `o2exp samples` lists a class's")
        return [kind, number], f"removed sample {sample}"

    def rollback(self, version: str = "") -> Done:
        newest, earlier = self._mission.version(), self._mission.version_before()
        if version and not (re.fullmatch(r"\d{1,9}", version) and int(version) < newest):
            raise InputError(f"there is no earlier model {version}; the newest is {newest}")
        if (target := int(version) if version else earlier) is None:
            raise InputError("there is no update to roll back")
        self._mission.restore(target, words := f"rolled back to model {target}")
        return [newest], words

    def site(self, name: str) -> Done:
        self._choose()
        return [name := clean_name(name)], f"named the site {name}{self._where()}"

    def start_transect(self, name: str, time: str = "") -> Done:
        name, stamp_ns = clean_name(name), self._time(time, recording := self._choose(time))
        if running := self._review.open_transect(recording):
            raise InputError(f"transect {running.name} has not ended")
        for other in self._review.transects_of(recording):
            if name_key(other.name) == name_key(name) or other.holds(stamp_ns):
                raise InputError(f"transect {other.name} has that name or that time already")
        return [name, stamp_ns], f"started transect {name} at {shown_time(stamp_ns)}{self._where()}"

    def end_transect(self, time: str = "") -> Done:
        recording = self._choose(
            time, [t.recording for t in reversed(self._review.transects) if t.end_ns is None]
        )
        if (running := self._review.open_transect(recording)) is None:
            raise InputError(f"no transect has been started{self._where()}")
        if (stamp_ns := self._time(time, recording)) <= running.start_ns:
            raise InputError(f"transect {running.name} started later, at {shown_time(running.start_ns)}")
        for other in self._review.transects_of(recording):
            if running.start_ns < other.start_ns < stamp_ns:
                raise InputError(f"transect {other.name} starts before then, at {shown_time(other.start_ns)}")
        return [stamp_ns], f"ended transect {running.name} at {shown_time(stamp_ns)}{self._where()}"


ACTIONS = (*(name for name in vars(_Actions) if not name.startswith("_")), "undo")


def find_recording(mission: Mission, wanted: str) -> StoredRecording:
    """By its name, or else its number."""
    recordings = mission.recordings()
    found = [r for r in recordings if name_key(r.name) == name_key(wanted)] or [
        r for r in recordings if str(r.id) == wanted.strip()
    ]
    if not found:
        raise InputError(f"there is no recording {wanted!r}; `o2exp recordings` lists them")
    return found[0]


def _undo(mission: MissionWriter) -> str:
    if (last := mission.last_decision()) is None:
        raise InputError("there is nothing to undo")
    number, action, facts, words = last
    mission.rows("UPDATE decisions SET undone = 1 WHERE id = ?", number)
    if action == "rollback":
        mission.restore(facts[0], f"went forward again to model {facts[0]}")
    return f"undid: {words}"


def act(mission: MissionWriter, request: Request, now: Now | None = None) -> str:
    """Does it wholly or not at all, and says what it did."""
    action, actions = request.action, _Actions(mission, request.recording, now)
    if action not in ACTIONS:
        raise InputError(f"there is no action {action!r}; there are {', '.join(ACTIONS)}")
    do: Callable[..., Any] = getattr(actions, action, lambda: None)
    try:
        inspect.signature(do).bind(*request.arguments)
    except TypeError as error:
        raise InputError(f"{action}: {error}") from error
    with mission.transaction():
        if action == "undo":
            return _undo(mission)
        facts, words = do(*request.arguments)
        insert = "INSERT INTO decisions (action, facts, words, author, recording) VALUES (?, ?, ?, ?, ?)"
        mission.rows(insert, action, json.dumps(facts), words, request.author or None, actions.recording)
    return str(words)
