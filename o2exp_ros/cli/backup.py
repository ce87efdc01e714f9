"""`o2exp backup`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from o2exp_ros.cli.options import Config, Folder
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.backup import back_up


def backup(
    mission: Folder, out: Annotated[Path, Option(help="A new or empty folder")], config: Config = None
) -> None:
    """Make a sound copy of a mission, during a dive or after it."""
    read_settings(config)
    back_up(mission, out)
    print(f"Copy: {out}")
