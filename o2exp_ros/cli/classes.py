"""`o2exp classes` and `o2exp samples`."""

import json
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from o2exp_ros.cli.options import Config, Folder
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.reader import Mission
from o2exp_ros.structures.classes import label_of, listed
from o2exp_ros.survey.counts import max_n
from o2exp_ros.survey.pictures import best_pictures

_MAX_SAMPLES = 1000


def _columns(text: str) -> int:
    """On a terminal."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def print_classes(folder: Path, *, as_json: bool = False) -> None:
    with Mission(folder) as mission:
        mission.freeze()
        known, review = mission.classes(), mission.review()
        counts, (most,) = mission.class_counts(known), max_n(mission, [])
    rows: list[dict[str, Any]] = [
        {
            "id": c.id,
            "name": c.name,
            "origin": c.origin,
            "count": counts[c.id],
            "max_n": most[c.id],
            "review": review.standing(c),
        }
        for c in listed(known)
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    heading = {
        "id": "id",
        "name": "name",
        "origin": "origin",
        "count": "tracks",
        "max_n": "MaxN",
        "review": "",
    }
    width = max(_columns(str(row["name"])) for row in (heading, *rows))
    for row in (heading, *rows):
        shown = row | {
            "pad": " " * (width - _columns(str(row["name"]))),
            "max_n": str(row["max_n"]).replace("None", ""),
        }
        print("{id:>3}  {name}{pad}  {origin:<10}  {count:>6}  {max_n:>4}  {review}".format(**shown).rstrip())


def classes(
    mission: Folder,
    as_json: Annotated[bool, Option("--json", help="Print a JSON array")] = False,
    config: Config = None,
) -> None:
    """List a mission's classes."""
    read_settings(config)
    print_classes(mission, as_json=as_json)


def samples(name: Annotated[str, Argument(help="A class")], mission: Folder, config: Config = None) -> None:
    """List the pictures of a class, best first, with the numbers that `remove` takes."""
    read_settings(config)
    with Mission(mission) as opened:
        if (label := label_of(known := opened.classes(), name)) < 0:
            raise InputError(
                f"there is no class {name!r}; there are {', '.join(c.name for c in listed(known))}"
            )
        print(f"{'sample':>7}  score  box, and its frame")
        for picture in best_pictures(opened, known, label, _MAX_SAMPLES):
            box = ",".join(f"{value:.0f}" for value in picture.xyxy)
            print(f"{picture.key:>7}  {picture.score:5.2f}  {box}  {picture.path or 'in the database'}")
