"""Naming files, and writing them so that an interruption never leaves half of one."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from o2exp_ros.config.errors import InputError

_PARTIAL = ".partial"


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


def as_unicode(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return name.encode(errors="replace").decode()


def in_words(error: Exception) -> str:
    """With the path first, if it has one."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """An error of the disk that names no path, or a temporary one, is given this one."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or _PARTIAL in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _sync_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}{_PARTIAL}")
    with naming(path):
        try:
            yield partial
            _sync_file(partial)
            partial.replace(path)
            sync_folder(path.parent)
        finally:
            partial.unlink(missing_ok=True)


def check_empty(folder: Path) -> None:
    """But for what an interrupted `filling` has left."""
    if folder.exists() and (folder.is_file() or any(path.name != _PARTIAL for path in folder.iterdir())):
        raise InputError(f"{folder}: exists and is not an empty folder")


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A folder to write in, whose contents appear in the new or empty `folder` once they are whole."""
    check_empty(folder)
    exists = folder.exists()  # it may be a disk's top, or the working folder, which cannot be replaced
    partial = folder / _PARTIAL if exists else folder.with_name(f".{folder.name}{_PARTIAL}")
    with naming(folder):
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            yield partial
            for path in (*partial.rglob("*"), partial):
                (sync_folder if path.is_dir() else _sync_file)(path)
            if exists:  # folders first: the files at the top name what is in them
                for path in sorted(partial.iterdir(), key=Path.is_file):
                    path.rename(folder / path.name)
            else:
                partial.rename(folder)
            sync_folder(partial.parent)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)
