"""Arguments that several commands take."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from o2exp_ros.config import overridden, read_settings
from o2exp_ros.errors import InputError
from o2exp_ros.settings import Settings

Source = Annotated[Path, Argument(help="A video, an image, a folder of images or a rosbag2")]
Config = Annotated[Path | None, Option(help="A YAML file of settings")]
Model = Annotated[Path | None, Option(help="A base model other than the shipped one")]
NewMission = Annotated[
    Path | None, Option(help="The mission folder; by default a new dated one under ./missions")
]
Period = Annotated[float | None, Option(help="Seconds between updates; 300 unless the config says otherwise")]
Fps = Annotated[float, Option(help="Frames a second of a folder of images")]
Topic = Annotated[str | None, Option(help="The image topic to read from a bag that has several")]


def dive_settings(config: Path | None, period: float | None) -> Settings:
    return overridden(read_settings(config), {} if period is None else {"learn.period": period})


def check_output(path: Path) -> None:
    """Refuse an output that cannot be written before the work starts, not after it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: {path.parent} is not a writable folder")
