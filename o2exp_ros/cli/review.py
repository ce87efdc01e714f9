"""The review commands. They work during a dive too."""

import getpass
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from o2exp_ros.cli.options import Config, Folder, RecordingName
from o2exp_ros.cli.reach import review
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.actions import Request
from o2exp_ros.sources.files import as_unicode

Name = Annotated[str, Argument(help="A class")]


def _user() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return as_unicode(getpass.getuser())
    return ""


def _do(mission: Path, config: Path | None, action: str, *arguments: str, recording: str = "") -> None:
    read_settings(config)
    words = review(mission, Request(action, arguments, recording, _user()))
    print(words[0].upper() + words[1:])


def rename(
    old: Name, new: Annotated[str, Argument(help="In any script")], mission: Folder, config: Config = None
) -> None:
    """Give a class its name."""
    _do(mission, config, "rename", old, new)


def merge(name: Name, into: Name, mission: Folder, config: Config = None) -> None:
    """Make the first class part of the second."""
    _do(mission, config, "merge", name, into)


def reject(name: Name, mission: Folder, config: Config = None) -> None:
    """Throw out a class. Its like is not shown, counted or discovered again."""
    _do(mission, config, "reject", name)


def approve(name: Name, mission: Folder, config: Config = None) -> None:
    """Mark a discovered class as reviewed, without naming it."""
    _do(mission, config, "approve", name)


def remove(
    sample: Annotated[str, Argument(help="As `samples` lists it")], mission: Folder, config: Config = None
) -> None:
    """Take a wrong sample out of its class and out of the counts."""
    _do(mission, config, "remove", sample)


def rollback(
    mission: Folder,
    to: Annotated[
        int | None, Option(help="A model's version; by default the one before the last update")
    ] = None,
    config: Config = None,
) -> None:
    """Go back to an earlier model."""
    _do(mission, config, "rollback", "" if to is None else str(to))


def undo(mission: Folder, config: Config = None) -> None:
    """Take back the last review action."""
    _do(mission, config, "undo")


def site(
    name: Annotated[str, Argument(help="In any script")],
    mission: Folder,
    recording: RecordingName = "",
    config: Config = None,
) -> None:
    """Name a recording's site."""
    _do(mission, config, "site", name, recording=recording)


def transect(
    mark: Annotated[Literal["start", "end"], Argument()],
    mission: Folder,
    name: Annotated[str, Argument(help="Of the transect that starts")] = "",
    at: Annotated[
        str, Option(help="ISO 8601, or seconds into a recording; during a dive, by default now")
    ] = "",
    recording: RecordingName = "",
    config: Config = None,
) -> None:
    """Mark the start or the end of a transect."""
    if bool(name) != (mark == "start"):
        raise InputError("expected `transect start NAME` or `transect end`")
    _do(mission, config, f"{mark}_transect", *filter(None, [name]), at, recording=recording)


COMMANDS = (rename, merge, reject, approve, remove, rollback, undo, site, transect)
