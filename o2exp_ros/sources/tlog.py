"""MAVLink logs, in which each packet follows eight bytes of Unix microseconds."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.geometry.vehicle import History, VehicleState
from o2exp_ros.sources.images import list_files
from o2exp_ros.sources.mavlink import STATE_PERIOD_NS, Decoder, packet_length

# A time before the year 2112, and a packet's marker. Searching for it finds the next record after damage.
_RECORD = re.compile(rb"\x00[\x00-\x0f].{6}[\xfd\xfe]", re.DOTALL)
_LARGEST_BYTES = 1 << 30  # about two days


def tlog_record(packet: bytes, stamp_ns: int) -> bytes:
    return (stamp_ns // 1000).to_bytes(8, "big") + packet


def _records(path: Path) -> Iterator[tuple[int, bytes]]:
    if (size := path.stat().st_size) > _LARGEST_BYTES:
        raise InputError(f"{path}: over the limit of 1 GiB for a MAVLink log")
    if not size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while found := _RECORD.search(data, end):
            start = found.end() - 1
            end = start + packet_length(data, start)
            yield 1000 * int.from_bytes(data[start - 8 : start], "big"), data[start:end]


def _states(paths: list[Path]) -> Iterator[tuple[int, VehicleState]]:
    decoder, last_ns = Decoder(), 0
    for path in paths:
        for stamp_ns, packet in _records(path):
            sound = decoder.push(packet, stamp_ns)
            if sound and decoder.hears(stamp_ns) and abs(stamp_ns - last_ns) >= STATE_PERIOD_NS:
                last_ns = stamp_ns
                yield stamp_ns, decoder.state(stamp_ns)


def read_tlog(path: Path) -> History:
    """One log, or all in a folder, each read as far as it goes."""
    try:
        states = _states(list_files(path, {".tlog"}) if path.is_dir() else [path])
        history = History(sorted(states, key=lambda pair: pair[0]))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not history.stamps:
        raise InputError(f"{path}: not a MAVLink log (.tlog) with a submarine's heartbeat")
    return history
