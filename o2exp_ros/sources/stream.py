"""Live video: RTP/H.264 over UDP, or RTSP."""

import fcntl
import logging
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, Full, Queue
from urllib.parse import urlsplit

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.images import MAX_SIDE
from o2exp_ros.sources.rtp import Depacketizer
from o2exp_ros.sources.udp import POLL_S, listen, udp_address
from o2exp_ros.sources.video import ANY_METADATA
from o2exp_ros.structures.frame import Frame, Original, fitted_size_wh

_log = logging.getLogger(__name__)

_SILENCE_S = 2.0  # this long without data, the sender has gone
_CONNECT_S = 5.0
_RETRY_S = 0.5
_JOIN_S = 1.5
_SIOCGSTAMPNS = 0x8907  # asks Linux when the last packet read had arrived
_LATE_NS = 500_000_000
_BACKLOG = 100  # pictures
_MAX_SKIPPED = 150  # pictures; a key frame may never come
_UNDECODED_WARNING = 300  # pictures in a row; far more than lie between two key frames
_DECODER_OPTIONS = {"max_pixels": str(MAX_SIDE * MAX_SIDE)}
_RTSP_OPTIONS = {
    "protocol_whitelist": "tcp,udp,rtp",
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "probesize": "32",
    "fpsprobesize": "0",
    "max_delay": "100000",
    **_DECODER_OPTIONS,
}

Stamped = tuple[av.VideoFrame, int]
Pictures = Callable[[threading.Event], Iterator[Stamped]]
Arrival = tuple[av.VideoFrame, int, int]  # the picture, its stamp and its number


@dataclass
class Link:
    """What a caller can learn of a stream beside its frames."""

    keep: Callable[[bytes, int, str], None] = lambda *_: (
        None
    )  # takes each encoded picture, its stamp and codec
    size_wh: tuple[int, int] = (0, 0)
    pictures: int = 0  # decoded so far
    depacketizer: Depacketizer = field(default_factory=Depacketizer)


def check_stream_url(url: str) -> None:
    """Raises InputError for a malformed URL, or a UDP address that cannot be listened on."""
    if not _is_rtsp(url):
        listen(url).close()


def stream_frames(
    url: str, stop: threading.Event, long_side: int | None = None, link: Link | None = None
) -> Iterator[Frame]:
    """The stream's frames, stamped on arrival, until `stop` is set. Waits for the sender, and reconnects.

    A thread keeps up with the stream, so a slow caller gets the two newest frames and misses the rest.
    With `long_side`, frames are scaled before their colours are converted, which is several times faster.
    """
    link = link or Link()
    if _is_rtsp(url):
        yield from _newest_frames(partial(_rtsp_pictures, url, link), stop, long_side, link)
        return
    with listen(url) as receiver:
        with suppress(FileNotFoundError):  # nothing has arrived, but the first question starts the stamping
            fcntl.ioctl(receiver, _SIOCGSTAMPNS, bytes(16))
        yield from _newest_frames(partial(_udp_pictures, receiver, url, link), stop, long_side, link)


def _is_rtsp(url: str) -> bool:
    """Or else it is a UDP address."""
    if udp_address(url):
        return False
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "rtsp" and parts.hostname and parts.port != 0 and url.split() == [url]:
            return True
    raise InputError(f"{public_url(url)}: expected udp://ADDRESS:PORT or rtsp://HOST[:PORT]/PATH")


def public_url(url: str) -> str:
    """The URL without its user and password."""
    scheme, slashes, rest = url.partition("://")
    return scheme + slashes + rest.rpartition("@")[2]


def _newest_frames(
    pictures: Pictures, stop: threading.Event, long_side: int | None, link: Link
) -> Iterator[Frame]:
    newest: Queue[Arrival | Exception] = Queue(maxsize=2)  # a key frame is slow, and the next follows at once
    done, converter = threading.Event(), VideoReformatter()

    def offer(item: Arrival | Exception) -> None:
        if newest.full():
            with suppress(Empty):
                newest.get_nowait()
        newest.put(item)

    def receive() -> None:
        try:
            for number, (picture, stamp_ns) in enumerate(pictures(done)):
                link.size_wh, link.pictures = (picture.width, picture.height), link.pictures + 1
                offer((picture, stamp_ns, number))
        except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
            offer(error)

    thread = threading.Thread(target=receive, name="stream", daemon=True)
    thread.start()
    try:
        while not stop.is_set():
            try:
                item = newest.get(timeout=POLL_S)
            except Empty:
                continue
            if isinstance(item, Exception):
                raise item
            picture, stamp_ns, number = item
            size_wh = picture.width, picture.height
            size_wh = fitted_size_wh(size_wh, long_side or max(size_wh))
            bgr = converter.reformat(picture, *size_wh, "bgr24", interpolation="AREA", threads=1).to_ndarray()
            original = Original((picture.width, picture.height), partial(_whole_picture, picture))
            yield Frame(bgr, stamp_ns, f"stream_{number:06d}", original=original)
    finally:
        done.set()
        thread.join(_JOIN_S)


_WHOLE = VideoReformatter()  # one that is used again need not be set up again


def _whole_picture(picture: av.VideoFrame) -> np.ndarray:
    return _WHOLE.reformat(picture, format="bgr24", threads=1).to_ndarray()


def _udp_pictures(receiver: socket.socket, url: str, link: Link, done: threading.Event) -> Iterator[Stamped]:
    # The socket is read in a thread of its own: by default Linux buffers only 0.2 s of a BlueROV2's video.
    units: Queue[tuple[bytes, int]] = Queue(_BACKLOG)
    with ThreadPoolExecutor(1) as pool:
        receiving = pool.submit(_receive_units, receiver, link, units, done)
        try:
            while not receiving.done():
                yield from _spell(units, url, done)
        finally:
            done.set()
        receiving.result()


def _receive_units(
    receiver: socket.socket, link: Link, units: Queue[tuple[bytes, int]], done: threading.Event
) -> None:
    while not done.is_set():
        try:
            completed = link.depacketizer.push(receiver.recv(65536))
        except TimeoutError:
            continue
        for unit in completed:
            seconds, nanoseconds = struct.unpack("ll", fcntl.ioctl(receiver, _SIOCGSTAMPNS, bytes(16)))
            link.keep(unit, arrival_ns := seconds * 10**9 + nanoseconds, "h264")
            with suppress(Full):
                units.put_nowait((unit, arrival_ns))


def _spell(units: Queue[tuple[bytes, int]], url: str, done: threading.Event) -> Iterator[Stamped]:
    """Until the sender falls silent. Each spell has a new decoder, so nothing held can come out late."""
    decoder = av.CodecContext.create("h264", "r")
    decoder.options = dict(_DECODER_OPTIONS)
    undecoded, skipping, heard = 0, False, time.monotonic()
    while not done.is_set() and time.monotonic() - heard < _SILENCE_S:
        try:
            unit, arrival_ns = units.get(timeout=POLL_S)
        except Empty:
            continue
        # A decoder that has fallen behind goes on from the next key frame that is not late.
        late, heard = time.time_ns() - arrival_ns > _LATE_NS, time.monotonic()
        decoder.skip_frame = "NONKEY" if late or skipping else "DEFAULT"
        pictures = _decode(decoder, av.Packet(unit))
        undecoded = 0 if pictures or late else undecoded + 1
        skipping = late or (skipping and 0 < undecoded < _MAX_SKIPPED)
        if undecoded == _UNDECODED_WARNING:
            _log.warning("%s: video arrives but does not decode; the stream must be H.264", url)
        yield from ((picture, arrival_ns) for picture in pictures if not late)


def _rtsp_pictures(url: str, link: Link, done: threading.Event) -> Iterator[Stamped]:
    reported = None
    while not done.is_set():
        try:
            for stamped in _rtsp_session(url, link, done):
                reported = None
                yield stamped
        except av.FFmpegError as error:
            cause = "no answer" if isinstance(error, av.ExitError) else error.strerror
            if cause != reported:
                _log.warning("%s: %s; trying again", public_url(url), cause)
            reported = cause
        done.wait(_RETRY_S)


def _rtsp_session(url: str, link: Link, done: threading.Event) -> Iterator[Stamped]:
    timeout = (_CONNECT_S, _SILENCE_S)
    with av.open(url, format="rtsp", options=_RTSP_OPTIONS, timeout=timeout, **ANY_METADATA) as rtsp:
        if not rtsp.streams.video or rtsp.streams.video[0].codec_context is None:
            raise InputError(f"{public_url(url)}: the stream has no video that can be decoded")
        stream, asked = rtsp.streams.video[0], time.monotonic()
        for packet in rtsp.demux(stream):
            # FFmpeg holds a picture until the next begins, and lets it go when the read times out.
            if done.is_set() or not packet.size or time.monotonic() - asked > 0.9 * _SILENCE_S:
                return
            decoder, stamp_ns = stream.codec_context, time.time_ns()
            # RTSP may give the parameter sets only in its description of the stream.
            sets = decoder.extradata or b"" if packet.is_keyframe else b""
            link.keep(sets + bytes(packet), stamp_ns, decoder.name)
            yield from ((picture, stamp_ns) for picture in _decode(decoder, packet))
            asked = time.monotonic()


def _decode(decoder: av.VideoCodecContext, packet: av.Packet) -> list[av.VideoFrame]:
    """Nothing for a packet that is damaged, or that comes before the first key frame."""
    try:
        return [
            picture for picture in decoder.decode(packet) if max(picture.width, picture.height) <= MAX_SIDE
        ]
    except av.FFmpegError:
        return []
