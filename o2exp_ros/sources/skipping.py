"""Decoding a series of pictures of which some may be damaged."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from o2exp_ros.config.errors import InputError
from o2exp_ros.structures.frame import Frame

T = TypeVar("T")

_log = logging.getLogger(__name__)
_stderr_lock = threading.Lock()
_MAX_LEADING_FAILURES = 100


def readable_frames(items: Iterable[T], decode: Callable[[T], Frame]) -> Iterator[Frame]:
    """The frames that decode, with a warning for each that does not.

    Warnings wait for the first good frame, so that a wholly unreadable source gets one error and no more.
    """
    failures: list[InputError] = []
    started = False
    for item in items:
        frame = None
        try:
            with _muted_stderr():
                frame = decode(item)
            started = True
        except InputError as error:
            failures.append(error)
        while started and failures:
            _log.warning("%s; skipped", failures.pop(0))
        if len(failures) == _MAX_LEADING_FAILURES:
            break
        if frame is not None:
            yield frame
    if failures:
        raise failures[0]


@contextmanager
def _muted_stderr() -> Iterator[None]:
    """libpng and libjpeg write to file descriptor 2, and OpenCV has no setting that stops them."""
    with _stderr_lock, Path(os.devnull).open("wb") as null:
        saved = os.dup(2)
        try:
            os.dup2(null.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
