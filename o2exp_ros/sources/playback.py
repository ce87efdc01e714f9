"""A recording on the clock of the day, with the vehicle's state in each frame."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.geometry.vehicle import History
from o2exp_ros.sources.files import as_unicode
from o2exp_ros.sources.identity import content_key
from o2exp_ros.sources.recording import Recording, open_recording
from o2exp_ros.structures.frame import Frame
from o2exp_ros.structures.observation import Source, SourceKind
from o2exp_ros.structures.times import is_time_of_day, parse_time, shown_time

_WITH_THE_LOG = "log"
_SLACK_NS = 3600 * 10**9  # a video may begin so long before its log


@dataclass(frozen=True, kw_only=True)
class PlaybackOptions:
    """The options that go with a recording."""

    fps: float = 1.0
    topic: str = ""
    tlog: str = ""
    start_time: str = ""


def _start_ns(text: str, log: History | None) -> int:
    return log.stamps[0] if text == _WITH_THE_LOG and log else parse_time(text)


def open_playback(path: Path, options: PlaybackOptions) -> Recording:
    recording, log = open_recording(path, fps=options.fps, topic=options.topic or None), None
    if options.tlog:
        from o2exp_ros.sources.tlog import read_tlog

        log = read_tlog(Path(options.tlog))
    if not (log or options.start_time):
        return recording
    start_ns = _start_ns(options.start_time, log) if options.start_time else recording.first_stamp_ns
    if log and not (options.start_time or is_time_of_day(start_ns)):
        raise InputError(
            f"{path}: has no time of day to match with {options.tlog}, which begins at "
            f"{shown_time(log.stamps[0])}; give --start-time, as a time or as log if they began together"
        )
    if log and not log.stamps[0] - _SLACK_NS < start_ns <= log.stamps[-1]:
        raise InputError(
            f"{path}: begins at {shown_time(start_ns)}, but {options.tlog} runs from "
            f"{shown_time(log.stamps[0])} to {shown_time(log.stamps[-1])}; check --start-time's time zone"
        )

    def frames() -> Iterator[Frame]:
        for frame in recording:
            stamp_ns = frame.stamp_ns - recording.first_stamp_ns + start_ns
            yield replace(frame, stamp_ns=stamp_ns, vehicle=log.at(stamp_ns) if log else frame.vehicle)

    return Recording(path, frames, recording.frame_count, recording.files, recording.topic)


def file_source(path: Path, recording: Recording, options: PlaybackOptions) -> Source:
    """How a mission knows the recording."""
    name, key = as_unicode(path.resolve().name), content_key(recording.files, recording.topic)
    return Source(
        SourceKind.FILE,
        name,
        key,
        as_unicode(str(path.absolute())),
        json.dumps([str(path.absolute()), asdict(options)]),
        recording.first_stamp_ns,
    )
