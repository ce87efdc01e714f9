"""Opening a mission's SQLite file: on any disk, in any released format, and not if it is damaged."""

import errno
import logging
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.schema import FORMAT_VERSION, begin_migration, format_of
from o2exp_ros.sources.files import filling, write_atomically

_log = logging.getLogger(__name__)

DATABASE = "mission.sqlite"
_JOURNALS = (f"{DATABASE}-journal", f"{DATABASE}-wal")
_IN_USE = "in-use"  # there while a writer has the mission open
_ALWAYS_CHECKED_BYTES = 32 * 2**20
_TIMEOUT_S = 30


@contextmanager
def naming_database(folder: Path) -> Iterator[None]:
    """SQLite's errors name no file. A mistake in a query is left as it is."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise _damaged(folder, str(error)) from error
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            raise OSError(errno.EIO, str(error), str(folder / DATABASE)) from error
        raise


def _damaged(folder: Path, cause: str) -> InputError:
    advice = "if this is a copy, make it again with `o2exp backup`"
    return InputError(f"{folder / DATABASE}: the mission is damaged ({' '.join(cause.split())}); {advice}")


def _identity(folder: Path) -> str:
    """A copy of the database has another."""
    return str((folder / DATABASE).stat().st_ino)


@contextmanager
def marked_in_use(folder: Path) -> Iterator[None]:
    """A copy that is made meanwhile takes the mark along, and so can be told from a sound mission."""
    with suppress(OSError):  # a writer must start on a full disk too
        write_atomically(folder / _IN_USE, _identity(folder).encode())
    try:
        yield
    finally:
        (folder / _IN_USE).unlink(missing_ok=True)


def _state(folder: Path) -> tuple[object, ...]:
    """It changes when the mission does."""
    files = [path.stat() for path in (folder / DATABASE, *_leftovers(folder))]
    return folder.resolve(), *((file.st_ino, file.st_size, file.st_mtime_ns) for file in files)


def _leftovers(folder: Path) -> list[Path]:
    """The journals that hold something."""
    found = []
    for path in (folder / name for name in _JOURNALS):
        with suppress(FileNotFoundError):
            found += [path] * (path.stat().st_size > 0)
    return found


_checked: set[tuple[Path, str]] = set()


def check_whole(folder: Path, db: sqlite3.Connection) -> None:
    if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise _damaged(folder, verdict)


def _check(folder: Path, db: sqlite3.Connection) -> None:
    """Once in a process. A large mission is read through only if it was copied while in use."""
    identity, is_copy = _identity(folder), False
    with suppress(FileNotFoundError):
        is_copy = (folder / _IN_USE).read_bytes() != identity.encode()
    is_small = (folder / DATABASE).stat().st_size < _ALWAYS_CHECKED_BYTES
    if (known_as := (folder.resolve(), identity)) in _checked or not (is_copy or is_small):
        return
    check_whole(folder, db)
    if is_copy:
        _log.warning(
            "%s was copied while it was in use, and may lack its last frames or model; "
            "`o2exp backup` makes a sound copy",
            folder,
        )
    _checked.add(known_as)


def _connect(path: Path, options: str = "") -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{options}"
    db = sqlite3.connect(uri, _TIMEOUT_S, isolation_level=None, uri=True)
    try:
        db.execute("SELECT 1 FROM sqlite_master").fetchone()
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db


@lru_cache(2)
def _scratch(_: tuple[object, ...]) -> tempfile.TemporaryDirectory[str]:
    """A folder for the readable copy of a mission in one state. The console opens it for each request."""
    return tempfile.TemporaryDirectory(prefix="o2exp-")


_copying = threading.Lock()


def _private_copy(folder: Path, name: str, make: Callable[[Path], object]) -> sqlite3.Connection:
    with _copying:
        if not (copy := Path(_scratch(_state(folder)).name) / name).exists():
            with filling(copy) as partial:
                make(partial)
    return _connect(copy / DATABASE)


def _connect_on_any_disk(folder: Path) -> sqlite3.Connection:
    """Even to read, SQLite writes beside the database, which a read-only or full disk does not allow."""
    try:
        return _connect(folder / DATABASE)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise
    if not (journals := _leftovers(folder)):
        return _connect(folder / DATABASE, "immutable=1")
    files = (folder / DATABASE, *journals)
    return _private_copy(folder, "recovered", lambda to: [shutil.copyfile(f, to / f.name) for f in files])


def _migrate_into(db: sqlite3.Connection, folder: Path) -> None:
    with closing(sqlite3.connect(folder / DATABASE)) as copy:
        db.backup(copy)
        begin_migration(copy)
        copy.commit()


def open_for_reading(folder: Path) -> sqlite3.Connection:
    """An older format is read through a migrated copy, and stays as it is."""
    if not (folder / DATABASE).is_file():
        raise InputError(
            f"{folder}: not a mission ({'no ' + DATABASE if folder.exists() else 'no such folder'})"
        )
    with ExitStack() as unless_returned:
        db = unless_returned.enter_context(closing(_connect_on_any_disk(folder)))
        if (found := format_of(db)) > FORMAT_VERSION:
            raise InputError(f"{folder}: mission format {found} needs a newer o2exp")
        if not found:
            raise _damaged(folder, "it holds no mission")
        _check(folder, db)
        if found < FORMAT_VERSION:
            return _private_copy(folder, "migrated", partial(_migrate_into, db))
        unless_returned.pop_all()
        return db


def use_write_ahead_log(db: sqlite3.Connection) -> None:
    """With it, no reader holds up the writer. Without it the mission is as safe, so a failure is let pass."""
    with suppress(sqlite3.OperationalError):
        db.execute("PRAGMA journal_mode = WAL")


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """With an older format, the connection is in the transaction that migrates it."""
    db = _connect(folder / DATABASE)
    db.execute("PRAGMA synchronous = EXTRA")  # a commit outlasts a power cut, with either kind of journal
    if format_of(db) < FORMAT_VERSION:
        db.execute("PRAGMA cache_spill = OFF")  # so that the file stays readable until the commit
        begin_migration(db)
    else:
        use_write_ahead_log(db)
    return db


def is_writers_own(path: Path) -> bool:
    """Whether this file of a mission's folder has no place in a copy."""
    return path.name == _IN_USE or path.name.startswith(f"{DATABASE}-")
