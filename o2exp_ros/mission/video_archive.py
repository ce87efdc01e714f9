"""The camera's stream, kept without re-encoding.

MPEG-TS has no index or header to lose in a power cut, and the picture may change size within it.
"""

import re
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from o2exp_ros.mission.archive import Archive

_PART_NS = 600 * 10**9  # well under FAT32's 4 GB
_LONGEST_GAP_NS = 5 * 10**9
_TICK = Fraction(1, 90_000)
# The parameter sets that come before a key frame, where a decoder can begin.
_ENTRY = {"h264": re.compile(rb"\x00\x00\x01[\x27\x47\x67]"), "hevc": re.compile(rb"\x00\x00\x01\x40\x01")}
_ENTRY_WITHIN = 4096  # bytes


class VideoArchive(Archive):
    """Takes each picture's Annex B bytes, its stamp and its codec's name."""

    def __init__(self, folder: Path, reserve_gb: float) -> None:
        self._container: OutputContainer | None = None
        self._first_ns = self._last_ns = self._last_tick = 0
        super().__init__(folder, ".ts", reserve_gb)

    def _store(self, data: bytes, stamp_ns: int, kind: str) -> None:
        if kind not in _ENTRY:
            raise OSError(f"only H.264 and H.265 can be kept, not {kind}")
        is_entry = _ENTRY[kind].search(data, 0, _ENTRY_WITHIN) is not None
        is_long = stamp_ns - self._first_ns > _PART_NS
        if abs(stamp_ns - self._last_ns) > _LONGEST_GAP_NS or (is_entry and is_long):
            self._end()
        self._last_ns = stamp_ns
        if self._container is None:
            if not is_entry:
                return
            self._container = av.open(self._begin(stamp_ns), "w", "mpegts", {"flush_packets": "1"})
            self._container.add_mux_stream(kind, time_base=_TICK)
            self._first_ns, self._last_tick = stamp_ns, -1
        self._last_tick = max(self._last_tick + 1, round((stamp_ns - self._first_ns) / 1e9 / _TICK))
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = self._container.streams[0], _TICK, is_entry
        packet.pts = packet.dts = self._last_tick
        with suppress(av.InvalidDataError):  # a picture that lost packets have left with no beginning
            self._container.mux(packet)

    def _end(self) -> None:
        container, self._container = self._container, None
        if container:
            with suppress(OSError, av.FFmpegError):
                container.close()
        super()._end()
