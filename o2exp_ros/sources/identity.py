"""Knowing a recording, and each of its frames, when it is read again."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, pairwise
from pathlib import Path

import numpy as np

from o2exp_ros.geometry.camera import Calibration
from o2exp_ros.sources.clock import FrameClock
from o2exp_ros.sources.files import as_unicode
from o2exp_ros.sources.images import is_image_name
from o2exp_ros.structures.frame import Frame, size_of
from o2exp_ros.structures.observation import FrameInfo, Source, SourceKind

_PROBE_BYTES = 8192
_PROBES = 16  # of a recording's files together, at least


def content_key(files: Sequence[Path], topic: str = "") -> str:
    """The same for a copy under another name. It reads a little of each file."""
    digest, probes = hashlib.blake2b(topic.encode(), digest_size=16), max(1, _PROBES // len(files))
    for path in files:
        with suppress(OSError), path.open("rb") as file:  # its frames are reported when they are read
            size = file.seek(0, os.SEEK_END)
            digest.update(b"%d" % size)
            for probe in range(probes):
                file.seek(size * (2 * probe + 1) // (2 * probes))
                digest.update(file.read(_PROBE_BYTES))
    return digest.hexdigest()


def fingerprint(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=16).digest()


def described(
    frames: Iterable[Frame], source: Source, calibration: Calibration | None = None
) -> Iterator[tuple[FrameInfo, np.ndarray]]:
    """A recording's pictures, each with what the mission needs to know of it.

    A calibration that is given goes over the recording's own.
    """
    # A video's frame is known by all the pictures up to it, because many begin with the same black.
    so_far, clock = hashlib.blake2b(digest_size=16), FrameClock()
    for number, (frame, following) in enumerate(pairwise(chain(frames, [None]))):
        assert frame is not None
        so_far.update(pixels := frame.bgr[::4, ::4].tobytes())
        image = as_unicode(frame.name) if is_image_name(frame.name) else ""
        if number == 0:
            clock.tick(frame.stamp_ns)
        if following is not None:
            clock.tick(following.stamp_ns)
        info = FrameInfo(
            source=source,
            number=number,
            stamp_ns=frame.stamp_ns,
            clock_ns=frame.stamp_ns,
            period_ns=clock.period_ns if number or following else 10**9,
            fingerprint=fingerprint(image.encode(), pixels) if image else so_far.digest(),
            lineage=so_far.digest(),
            size_wh=size_of(frame.bgr),
            image=image,
            vehicle=frame.vehicle,
            calibration=calibration or frame.calibration,
        )
        yield info, frame.bgr


class LiveFrames:
    """Says what the mission needs to know of a stream's or a topic's frames, as they come."""

    def __init__(self, kind: SourceKind, name: str) -> None:
        self._source, self._clock, self._numbers = Source(kind, name, name, name), FrameClock(), count()
        self._stamp_ns = self._clock_ns = 0
        self._content = self._fingerprint = b""

    def describe(self, frame: Frame, size_wh: tuple[int, int], noted_ns: int) -> FrameInfo:
        """The frame has the camera's own stamp, at which it is noted unless `noted_ns` is given."""
        content = fingerprint(b"%d" % frame.stamp_ns, frame.bgr[::8, ::8].tobytes())
        if content != self._content:  # or else it is the last frame again
            # While the stamps stand still, one black frame is told from another by what came before.
            is_standing = frame.stamp_ns == self._stamp_ns
            self._fingerprint = fingerprint(self._fingerprint, content) if is_standing else content
            self._content, self._stamp_ns = content, frame.stamp_ns
            self._clock_ns = self._clock.tick(frame.stamp_ns, frame.received_ns)
        return FrameInfo(
            source=self._source,
            number=next(self._numbers),
            stamp_ns=noted_ns or self._clock_ns,
            clock_ns=self._clock_ns,
            period_ns=self._clock.period_ns,
            fingerprint=self._fingerprint,
            size_wh=size_wh,
            vehicle=frame.vehicle,
            calibration=frame.calibration,
        )
