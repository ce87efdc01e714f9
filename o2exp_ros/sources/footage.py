"""A recording on the clock of the day, with the vehicle's state in each frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from o2exp_ros.errors import InputError
from o2exp_ros.frame import Frame
from o2exp_ros.sources.recording import Recording, open_recording
from o2exp_ros.vehicle import History

_WITH_THE_LOG = "log"
_EARLIEST_NS = 10**18  # 2001. A recording that begins before has a clock of its own
_SLACK_NS = 3600 * 10**9  # a video may begin so long before its log


@dataclass(frozen=True, kw_only=True)
class Footage:
    """The options that go with a recording."""

    fps: float = 1.0
    topic: str = ""
    tlog: str = ""
    start_time: str = ""


def _shown(stamp_ns: int) -> str:
    return datetime.fromtimestamp(stamp_ns // 10**9).astimezone().isoformat()


def _start_ns(text: str, log: History | None) -> int:
    if text == _WITH_THE_LOG and log:
        return log.stamps[0]
    try:
        start_ns = round(datetime.fromisoformat(text).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        start_ns = -1
    if ":" not in text or not 0 <= start_ns < 2**31 * 10**9:
        raise InputError(
            f"--start-time {text}: expected a time such as 2026-05-04T17:15:41Z, or log with --tlog"
        )
    return start_ns


def open_footage(path: Path, options: Footage) -> Recording:
    recording, log = open_recording(path, fps=options.fps, topic=options.topic or None), None
    if options.tlog:
        from o2exp_ros.sources.tlog import read_tlog

        log = read_tlog(Path(options.tlog))
    if not (log or options.start_time):
        return recording
    start_ns = _start_ns(options.start_time, log) if options.start_time else recording.first_stamp_ns
    if log and not (options.start_time or start_ns >= _EARLIEST_NS):
        raise InputError(
            f"{path}: has no time of day to match with {options.tlog}, which begins at "
            f"{_shown(log.stamps[0])}; give --start-time, as a time or as log if they began together"
        )
    if log and not log.stamps[0] - _SLACK_NS < start_ns <= log.stamps[-1]:
        raise InputError(
            f"{path}: begins at {_shown(start_ns)}, but {options.tlog} runs from {_shown(log.stamps[0])} to "
            f"{_shown(log.stamps[-1])}; check --start-time and its time zone"
        )

    def frames() -> Iterator[Frame]:
        for frame in recording:
            stamp_ns = frame.stamp_ns - recording.first_stamp_ns + start_ns
            yield replace(frame, stamp_ns=stamp_ns, vehicle=log.at(stamp_ns) if log else frame.vehicle)

    return Recording(path, frames, recording.frame_count)
