"""`o2exp classes`, `o2exp samples` and `o2exp recordings`."""

import json
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from o2exp_ros.cli.options import Config, Folder
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.mission.actions import find_recording
from o2exp_ros.mission.animals import Scope, class_counts, max_n
from o2exp_ros.mission.pictures import best_pictures, stored_picture
from o2exp_ros.mission.reader import Mission
from o2exp_ros.structures.classes import label_of, listed
from o2exp_ros.structures.times import shown_time
from o2exp_ros.survey.pictures import CAPTIONS

_MAX_SAMPLES = 1000


def _columns(text: str) -> int:
    """On a terminal."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def print_classes(folder: Path, *, as_json: bool = False, recording: str = "") -> None:
    with Mission(folder) as mission:
        mission.freeze()
        known, review = mission.classes(), mission.review()
        scope = Scope(find_recording(mission, recording).id) if recording else Scope()
        counts, most = class_counts(mission, scope), max_n(mission, scope)
    rows: list[dict[str, Any]] = [
        {
            "id": c.id,
            "name": c.name,
            "origin": c.origin,
            "count": counts[c.id].tracks,
            "max_n": most[c.id],
            "review": review.standing(c),
            "suggestions": list(c.suggestions),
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
        "suggestions": [],
    }
    width = max(_columns(str(row["name"])) for row in (heading, *rows))
    for row in (heading, *rows):
        shown = row | {
            "pad": " " * (width - _columns(str(row["name"]))),
            "review": row["review"] + f"; perhaps {', '.join(row['suggestions'])}" * bool(row["suggestions"]),
            "max_n": str(row["max_n"]).replace("None", ""),
        }
        print("{id:>3}  {name}{pad}  {origin:<10}  {count:>6}  {max_n:>4}  {review}".format(**shown).rstrip())


def classes(
    mission: Folder,
    as_json: Annotated[bool, Option("--json", help="Print a JSON array")] = False,
    recording: Annotated[str, Option(help="Count this one alone; `recordings` lists them")] = "",
    config: Config = None,
) -> None:
    """List a mission's classes."""
    read_settings(config)
    print_classes(mission, as_json=as_json, recording=recording)


def samples(name: Annotated[str, Argument(help="A class")], mission: Folder, config: Config = None) -> None:
    """List the pictures of a class, best first, with the numbers that `remove` takes."""
    read_settings(config)
    with Mission(mission) as opened:
        if (label := label_of(known := opened.classes(), name)) < 0:
            raise InputError(
                f"there is no class {name!r}; there are {', '.join(c.name for c in listed(known))}"
            )
        print(f"{'sample':>7}  score  box, and its picture")
        for picture in best_pictures(opened, _MAX_SAMPLES)[label]:
            if stored := stored_picture(opened, picture.key):
                box, caption = ",".join(f"{value:.0f}" for value in stored.xyxy), CAPTIONS[picture.evidence]
                place = f"{stored.path or 'in the database'}" + f" ({caption})" * bool(caption)
                print(f"{picture.key:>7}  {picture.score:5.2f}  {box}  {place}")


def recordings(mission: Folder, config: Config = None) -> None:
    """List a mission's recordings, each with its time, site and transects."""
    read_settings(config)
    with Mission(mission) as opened:
        review = opened.review()
        for recording in opened.recordings():
            span = f"{shown_time(recording.start_ns)} to {shown_time(recording.end_ns)}"
            parts = [recording.name, span if recording.has_frames else "nothing counted"]
            parts += [f"site {site}" for site in filter(None, [review.sites.get(recording.id)])]
            parts += [f"transect {transect.name}" for transect in review.transects_of(recording.id)]
            print(f"{recording.id:>3}  {'; '.join(parts)}")
