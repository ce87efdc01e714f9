"""Arguments that several commands take."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.reader import Mission, read_models
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.playback import PlaybackOptions

Source = Annotated[Path, Argument(help="A video, an image, a folder of images or a rosbag2")]
DatasetPath = Annotated[Path, Argument(help="A COCO, Pascal VOC or YOLO data set")]
Config = Annotated[Path | None, Option(help="A YAML file of settings")]
Model = Annotated[Path | None, Option(help="A base model other than the shipped one, or an earlier mission")]
Images = Annotated[Path | None, Option(help="The folder of the images, if they are not found")]
MissionModel = Annotated[Path | None, Option(help="Use this mission's newest model")]
NewMission = Annotated[
    Path | None, Option(help="The mission folder; by default a new dated one under ./missions")
]
Folder = Annotated[Path, Option(help="The mission folder")]
RecordingName = Annotated[str, Option(help="As `recordings` lists it; by default the one that was read last")]
Console = Annotated[
    str | None, Option(help="ADDRESS:PORT of the web console, or none; by default 127.0.0.1:8642")
]
Period = Annotated[float | None, Option(help="Seconds between updates; 300 unless the config says otherwise")]
Fps = Annotated[float, Option(help="Frames a second of a folder of images")]
Topic = Annotated[str | None, Option(help="The image topic to read from a bag that has several")]
Tlog = Annotated[Path | None, Option(help="The recording's MAVLink log, or a folder of logs")]
StartTime = Annotated[
    str | None, Option(help="When the recording began: ISO 8601, local unless it has a zone; or log")
]


def playback(fps: float, topic: str | None, tlog: Path | None, start_time: str | None) -> PlaybackOptions:
    return PlaybackOptions(
        fps=fps, topic=topic or "", tlog=str(tlog.absolute()) if tlog else "", start_time=start_time or ""
    )


def split_names(text: str, option: str) -> list[str]:
    if not (names := list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))):
        raise InputError(f"{option} names no class")
    return names


def chosen_models(mission: Path | None, model: Path | None) -> tuple[ModelFile, ModelFile]:
    """The base model and its newest update, which may be itself."""
    if mission is not None and model is not None:
        raise InputError("give --mission or --model, not both: a mission holds its own model")
    if mission is not None:
        Mission(mission).close()  # a model file is no mission
    return read_models(mission or model)


def check_output(path: Path) -> None:
    """Refuse an output that cannot be written before the work starts, not after it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: {path.parent} is not a writable folder")


def check_new_output(path: Path) -> None:
    check_output(path)
    if path.exists():
        raise InputError(f"{path}: exists; delete it or choose another --out")
