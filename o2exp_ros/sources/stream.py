"""Live video: RTP/H.264 over UDP, or RTSP."""

import errno
import fcntl
import logging
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from queue import Empty, Queue
from urllib.parse import SplitResult, urlsplit

import av
from av.video.reformatter import VideoReformatter

from o2exp_ros.errors import InputError
from o2exp_ros.frame import Frame, fitted_size_wh
from o2exp_ros.sources.images import MAX_SIDE
from o2exp_ros.sources.rtp import Depacketizer

_log = logging.getLogger(__name__)

_POLL_S = 0.1
_SILENCE_S = 2.0  # this long without data, the sender has gone
_CONNECT_S = 5.0
_RETRY_S = 0.5
_JOIN_S = 1.5
_RECEIVE_BUFFER_BYTES = 8 << 20  # a key frame arrives as one burst
_SIOCGSTAMPNS = 0x8907  # asks Linux when the last packet read had arrived
_LATE_NS = 500_000_000
_MOST_SKIPPED = 150  # pictures; a key frame may never come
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


def check_stream_url(url: str) -> None:
    """Raises InputError for a malformed URL, or a UDP address that cannot be listened on."""
    parts = _parse(url)
    if parts.scheme == "udp":
        _listen(parts).close()


def stream_frames(url: str, stop: threading.Event, long_side: int | None = None) -> Iterator[Frame]:
    """The stream's frames, stamped on arrival, until `stop` is set. Waits for the sender, and reconnects.

    A thread keeps up with the stream, so a slow caller gets the two newest frames and misses the rest.
    With `long_side`, frames are scaled before their colours are converted, which is several times faster.
    """
    parts = _parse(url)
    if parts.scheme == "udp":
        with _listen(parts) as receiver:
            yield from _newest_frames(partial(_udp_pictures, receiver, url), stop, long_side)
    else:
        yield from _newest_frames(partial(_rtsp_pictures, parts), stop, long_side)


def _parse(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and not any(character.isspace() for character in url):
            is_bare = not (parts.path.strip("/") or parts.query or parts.fragment or parts.username)
            if parts.scheme == "rtsp" or (parts.scheme == "udp" and parts.port and is_bare):
                return parts
    raise InputError(f"{_public(url)}: expected udp://ADDRESS:PORT or rtsp://HOST[:PORT]/PATH")


def _public(url: str) -> str:
    """The URL without its user and password."""
    scheme, slashes, rest = url.partition("://")
    return scheme + slashes + rest.rpartition("@")[2]


def _listen(parts: SplitResult) -> socket.socket:
    """A bound socket. Without SO_REUSEADDR, a port in use is an error and is never shared."""
    url = parts.geturl()
    try:
        family, kind, _, _, address = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_DGRAM)[
            0
        ]
    except (OSError, UnicodeError) as error:
        raise InputError(f"{url}: unknown address {parts.hostname}") from error
    if ip_address(address[0]).is_multicast:
        raise InputError(f"{url}: multicast is not supported; stream to this computer's own address")
    receiver = socket.socket(family, kind)
    try:
        receiver.bind(address)
    except OSError as error:
        receiver.close()
        causes = {
            errno.EADDRINUSE: f"UDP port {parts.port} is in use by another program",
            errno.EADDRNOTAVAIL: f"{parts.hostname} is not this computer's address; try 0.0.0.0",
        }
        raise InputError(f"{url}: {causes.get(error.errno or 0, error.strerror)}") from error
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
    receiver.settimeout(_POLL_S)
    with suppress(FileNotFoundError):  # nothing has arrived, but the first question starts the stamping
        fcntl.ioctl(receiver, _SIOCGSTAMPNS, bytes(16))
    return receiver


def _newest_frames(pictures: Pictures, stop: threading.Event, long_side: int | None) -> Iterator[Frame]:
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
                offer((picture, stamp_ns, number))
        except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
            offer(error)

    thread = threading.Thread(target=receive, name="stream", daemon=True)
    thread.start()
    try:
        while not stop.is_set():
            try:
                item = newest.get(timeout=_POLL_S)
            except Empty:
                continue
            if isinstance(item, Exception):
                raise item
            picture, stamp_ns, number = item
            size_wh = picture.width, picture.height
            size_wh = fitted_size_wh(size_wh, long_side or max(size_wh))
            bgr = converter.reformat(picture, *size_wh, "bgr24", interpolation="AREA", threads=1).to_ndarray()
            yield Frame(bgr, stamp_ns, f"stream_{number:06d}")
    finally:
        done.set()
        thread.join(_JOIN_S)


def _udp_pictures(receiver: socket.socket, url: str, done: threading.Event) -> Iterator[Stamped]:
    while not done.is_set():
        # Each spell of sending gets a new decoder, so nothing held from the last one can come out late.
        decoder = av.CodecContext.create("h264", "r")
        decoder.options = dict(_DECODER_OPTIONS)
        undecoded, skipping = 0, False
        for unit in _access_units(receiver, done):
            seconds, nanoseconds = struct.unpack("ll", fcntl.ioctl(receiver, _SIOCGSTAMPNS, bytes(16)))
            arrival_ns = seconds * 10**9 + nanoseconds
            # A decoder that has fallen behind goes on from the next key frame that is not late.
            late = time.time_ns() - arrival_ns > _LATE_NS
            decoder.skip_frame = "NONKEY" if late or skipping else "DEFAULT"
            pictures = _decode(decoder, av.Packet(unit))
            undecoded = 0 if pictures or late else undecoded + 1
            skipping = late or (skipping and 0 < undecoded < _MOST_SKIPPED)
            if undecoded == _UNDECODED_WARNING:
                _log.warning("%s: video arrives but does not decode; the stream must be H.264", url)
            yield from ((picture, arrival_ns) for picture in pictures if not late)


def _access_units(receiver: socket.socket, done: threading.Event) -> Iterator[bytes]:
    """Access units until the sender falls silent."""
    depacketizer, heard = Depacketizer(), time.monotonic()
    while not done.is_set() and time.monotonic() - heard < _SILENCE_S:
        try:
            packet = receiver.recv(65536)
        except TimeoutError:
            continue
        heard = time.monotonic()
        yield from depacketizer.push(packet)


def _rtsp_pictures(parts: SplitResult, done: threading.Event) -> Iterator[Stamped]:
    url, reported = parts.geturl(), None
    while not done.is_set():
        try:
            for picture in _rtsp_session(url, done):
                reported = None
                yield picture, time.time_ns()
        except av.FFmpegError as error:
            cause = "no answer" if isinstance(error, av.ExitError) else error.strerror
            if cause != reported:
                _log.warning("%s: %s; trying again", _public(url), cause)
            reported = cause
        done.wait(_RETRY_S)


def _rtsp_session(url: str, done: threading.Event) -> Iterator[av.VideoFrame]:
    timeout = (_CONNECT_S, _SILENCE_S)
    with av.open(
        url, format="rtsp", options=_RTSP_OPTIONS, timeout=timeout, metadata_errors="replace"
    ) as rtsp:
        if not rtsp.streams.video or rtsp.streams.video[0].codec_context is None:
            raise InputError(f"{_public(url)}: the stream has no video that can be decoded")
        stream, asked = rtsp.streams.video[0], time.monotonic()
        for packet in rtsp.demux(stream):
            # FFmpeg holds a picture until the next begins, and lets it go when the read times out.
            if done.is_set() or not packet.size or time.monotonic() - asked > 0.9 * _SILENCE_S:
                return
            yield from _decode(stream.codec_context, packet)
            asked = time.monotonic()


def _decode(decoder: av.VideoCodecContext, packet: av.Packet) -> list[av.VideoFrame]:
    """Nothing for a packet that is damaged, or that comes before the first key frame."""
    try:
        return [
            picture for picture in decoder.decode(packet) if max(picture.width, picture.height) <= MAX_SIDE
        ]
    except av.FFmpegError:
        return []
