"""`o2exp console`, `o2exp report` and `o2exp export`."""

import contextlib
import functools
from pathlib import Path
from typing import Annotated, Literal

from tqdm import tqdm
from typer import Option

from o2exp_ros.cli.options import Config, Folder, Fps, Topic, check_new_output, check_output
from o2exp_ros.cli.reach import review
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.config.settings import Settings
from o2exp_ros.console.address import free_address, token_for
from o2exp_ros.inference.detector import Detector
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sources.files import check_empty, filling, replacing


def _check_replaceable(out: Path, *suffixes: str) -> None:
    check_output(out)
    if out.exists() and out.suffix.lower() not in suffixes:
        raise InputError(f"{out}: exists and is not a {suffixes[0]} file; it is left as it is")


def console(
    mission: Folder,
    address: Annotated[
        str | None, Option("--console", help="ADDRESS:PORT; by default 127.0.0.1:8642")
    ] = None,
    config: Config = None,
) -> None:
    """Review a mission in the browser, until Ctrl-C."""
    read_settings(config)
    Mission(mission).close()
    where = free_address(address or "")

    from o2exp_ros.console.app import serve

    print(f"Console: {where.url(token_for(where))}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        serve(mission, where, functools.partial(review, mission))


def report(
    mission: Folder, out: Annotated[Path, Option(help="The HTML file to write")], config: Config = None
) -> None:
    """Write the dive report, as one HTML file."""
    from o2exp_ros.survey.page import render

    read_settings(config)
    with Mission(mission) as opened:
        _check_replaceable(out, ".html", ".htm")
        with replacing(out) as partial, partial.open("w", encoding="utf-8") as file:
            file.writelines(render(opened))
    print(f"Report: {out}")


def _table(mission: Mission, kind: str, out: Path) -> str:
    from o2exp_ros.survey.tables import write_csv, write_geojson

    _check_replaceable(out, f".{kind}", *[".json"] * (kind == "geojson"))
    with replacing(out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        return (write_csv if kind == "csv" else write_geojson)(mission, file)


def _dataset(mission: Mission, kind: str, out: Path, settings: Settings) -> str:
    from o2exp_ros.survey.datasets import write_coco, write_yolo

    if is_file := kind == "coco" and out.suffix.lower() == ".json":
        check_new_output(out)
    check_empty(out.with_name(f"{out.stem}_images") if is_file else out)
    detector = Detector(mission.newest_model(), settings)
    if is_file:
        return write_coco(mission, detector, out, f"{out.stem}_images")
    with filling(out) as folder:
        if kind == "yolo":
            return write_yolo(mission, detector, folder)
        return write_coco(mission, detector, folder / "annotations.json", "images")


def export(
    mission: Folder,
    kind: Annotated[Literal["csv", "geojson", "coco", "yolo", "video"], Option("--format")],
    out: Annotated[Path, Option(help="A file; for coco and yolo, a new folder")],
    source: Annotated[Path | None, Option(help="For video: a recording other than the mission's own")] = None,
    fps: Fps = 1.0,
    topic: Topic = None,
    config: Config = None,
) -> None:
    """Write a mission's animals, its labelled frames, or its annotated video."""
    settings = read_settings(config)
    if source and kind != "video":
        raise InputError("--source goes with --format video")
    with Mission(mission) as opened:
        if kind in ("csv", "geojson"):
            opened.freeze()
            words = _table(opened, kind, out)
        elif kind != "video":
            words = _dataset(opened, kind, out, settings)
        else:
            from o2exp_ros.sources.recording import open_recording
            from o2exp_ros.survey.video import own_recording, write_video

            check_new_output(out)
            recording = open_recording(source, fps=fps, topic=topic) if source else own_recording(opened)
            detector = Detector(opened.newest_model(), settings)
            with replacing(out) as partial:
                frames = tqdm(recording, "Drawing", recording.frame_count, unit="frame", disable=None)
                words = write_video(frames, detector, partial)
    print(f"{words}: {out}")
