"""The vehicle's streams, kept as they arrive, in files that can be read however they end."""

import os
import shutil
import threading
import time
from contextlib import suppress
from io import RawIOBase
from pathlib import Path
from queue import Empty, Full, Queue

from o2exp_ros.sources.files import dated_name, sync_folder

VIDEO, MAVLINK, BAGS = "video", "mavlink", "bags"  # folders of a mission
_SYNC_S = 1.0
_RETRY_S = 2.0
_BACKLOG = 2000  # a minute of video


class NoRoomError(OSError):
    pass


def check_room(folder: Path, reserve_gb: float) -> None:
    if shutil.disk_usage(folder).free < reserve_gb * 1e9:
        raise NoRoomError(f"under {reserve_gb:g} GB of the disk is free")


class Archive:
    """Writes in a thread of its own, so that a slow or full disk never holds up the stream.

    As it is, it appends bytes to a file that is named for the time of the first of them.
    """

    def __init__(self, folder: Path, suffix: str, reserve_gb: float = 0) -> None:
        self.trouble = ""  # why nothing is being stored
        self._folder, self._suffix, self._reserve_gb = folder, suffix, reserve_gb
        self._queue: Queue[tuple[bytes, int, str] | None] = Queue(_BACKLOG)
        self._file: RawIOBase | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, data: bytes, stamp_ns: int, kind: str = "") -> None:
        try:
            self._queue.put_nowait((data, stamp_ns, kind))
        except Full:
            self.trouble = "the disk is too slow"

    def close(self) -> None:
        with suppress(Full):
            self._queue.put(None, timeout=_SYNC_S)
        self._thread.join(_RETRY_S)

    def _run(self) -> None:
        synced = resume = 0.0
        while True:
            try:
                with suppress(Empty):
                    if (item := self._queue.get(timeout=_SYNC_S)) is None:
                        return self._end()
                    if time.monotonic() >= resume:
                        self._store(*item)
                if self._file and time.monotonic() - synced >= _SYNC_S:
                    os.fsync(self._file.fileno())
                    check_room(self._folder, self._reserve_gb)
                    self.trouble, synced = "", time.monotonic()
            except OSError as error:
                self.trouble, resume = (
                    f"{self._folder}: {error.strerror or error}",
                    time.monotonic() + _RETRY_S,
                )
                self._end()

    def _store(self, data: bytes, stamp_ns: int, kind: str) -> None:
        (self._file or self._begin(stamp_ns)).write(data)

    def _begin(self, stamp_ns: int) -> RawIOBase:
        self._folder.mkdir(exist_ok=True)
        check_room(self._folder, max(self._reserve_gb, 0.001))  # or each attempt would leave an empty file
        self._file = (self._folder / f"{dated_name(stamp_ns)}{self._suffix}").open("xb", buffering=0)
        sync_folder(self._folder)
        return self._file

    def _end(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError), file:
                os.fsync(file.fileno())
