"""Naming files, and writing them so that an interruption never leaves half of one."""

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path


def dated_name(stamp_ns: int) -> str:
    """A time in UTC, to the millisecond, as a name that every file system takes."""
    return f"{datetime.fromtimestamp(stamp_ns // 10**9, UTC):%Y-%m-%d_%H%M%S}.{stamp_ns // 10**6 % 1000:03}Z"


def name_date(name: str) -> int | None:
    """The stamp of a `dated_name`."""
    try:
        return round(datetime.strptime(name, "%Y-%m-%d_%H%M%S.%f%z").timestamp() * 1000) * 10**6
    except ValueError:
        return None


def sync_folder(folder: Path) -> None:
    """Make the names in it outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some file systems cannot
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)
