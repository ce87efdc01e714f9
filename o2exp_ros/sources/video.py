"""Video files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.files import name_date
from o2exp_ros.sources.images import MAX_SIDE, check_size
from o2exp_ros.structures.frame import Frame

_log = logging.getLogger(__name__)

# Only formats that hold their own pictures. A playlist or an SDP file would have FFmpeg open what it names.
_OPEN_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,gif,h264,hevc,mjpeg,yuv4mpegpipe",
    "skip_frame": "all",  # probing must not decode a picture before its size is checked
}
# PyAV 18, the last for Python 3.11, needs this to open a video whose metadata is not UTF-8. 19 refuses it.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_MISSING = "data is missing"


def count_frames(path: Path) -> int | None:
    """The number of frames that the file declares, if it does."""
    with _open(path, set()) as (_, stream):
        # The header of a fragmented MP4 counts the first fragment only; its index has the rest.
        return max(stream.frames, len(stream.index_entries)) if stream.frames else None


def video_frames(path: Path) -> Iterator[Frame]:
    """Every frame that decodes, upright, stamped by the file's own timestamps.

    They count from 0, or in a video that a mission has kept, from the time in its name.
    """
    origin_ns = name_date(path.stem) or 0
    faults: set[str] = set()
    with _open(path, faults) as (container, stream):
        period = 1 / Fraction(stream.guessed_rate or 30)
        start, time, count = None, -period, 0
        for picture in _pictures(container, stream, faults):
            check_size((picture.width, picture.height), str(path))
            if picture.pts is None or not stream.time_base:
                time += period
            else:
                time = picture.pts * stream.time_base
            start = time if start is None else start
            bgr = np.rot90(picture.to_ndarray(format="bgr24"), round(picture.rotation / 90))
            yield Frame(
                np.ascontiguousarray(bgr),
                origin_ns + round((time - start) * 10**9),
                f"{path.stem}_{count:06d}",
            )
            count += 1
        if start is not None and faults:
            causes = ", ".join(sorted(faults))
            _log.warning(
                "%s: cut off or damaged (%s); read %d frames, to %.1f s", path, causes, count, time - start
            )


def kept_frames(parts: list[Path]) -> Iterator[Frame]:
    """The parts of a mission's video, in turn. A power cut can leave one empty."""
    for part in parts:
        try:
            yield from video_frames(part)
        except InputError as error:
            _log.warning("%s; skipped", error)


@contextmanager
def _open(path: Path, faults: set[str]) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        with _noting_matroska_errors(faults):
            container = av.open(f"file:{path}", options=_OPEN_OPTIONS, **ANY_METADATA)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video, image or rosbag2") from error
    with container:
        streams = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
        if not streams or streams[0].codec_context is None:
            raise InputError(f"{path}: holds no video that can be decoded")
        codec = streams[0].codec_context
        check_size((codec.width, codec.height), str(path))
        codec.options = {"max_pixels": str(MAX_SIDE * MAX_SIDE)}
        yield container, streams[0]


def _pictures(container: InputContainer, stream: VideoStream, faults: set[str]) -> Iterator[av.VideoFrame]:
    """Decodes past damage and to the end of what is there, noting what was wrong in `faults`."""
    for packet in chain(_packets(container, stream, faults), [None]):  # None flushes the decoder
        try:
            yield from stream.codec_context.decode(packet)
        except av.FFmpegError:
            faults.add("a frame does not decode")


def _packets(container: InputContainer, stream: VideoStream, faults: set[str]) -> Iterator[av.Packet]:
    packets = container.demux(stream)
    while True:
        try:
            with _noting_matroska_errors(faults):
                packet = next(packets, None)
        except av.FFmpegError:
            faults.add("the rest is unreadable")
            return
        if packet is None:
            return
        if packet.is_corrupt:
            faults.add(_MISSING)
        if packet.size:
            yield packet


@contextmanager
def _noting_matroska_errors(faults: set[str]) -> Iterator[None]:
    """The only sign of a cut-off MKV or WebM file is a line in FFmpeg's log, which is otherwise off."""
    level, skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as lines:
            yield
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skip_repeated)
    if any("matroska" in origin for _, origin, _ in lines):
        faults.add(_MISSING)
