"""One row for each animal, as CSV or GeoJSON."""

import csv
import json
import math
import re
from collections.abc import Iterator
from typing import Any, TextIO

from o2exp_ros.mission.animals import animals
from o2exp_ros.mission.reader import Mission
from o2exp_ros.structures.times import utc

# Each heading's column of `animals`, and its decimals.
_MEASURES = {
    "score": ("score", 3),
    "size_m": ("size", 3),
    "vehicle_depth_m": ("depth", 2),
    "vehicle_altitude_m": ("altitude", 2),
    "vehicle_east_m": ("east", 2),
    "vehicle_north_m": ("north", 2),
    "vehicle_latitude_deg": ("latitude", 7),
    "vehicle_longitude_deg": ("longitude", 7),
    "seabed_depth_m": ("seabed_depth", 2),
    "seabed_east_m": ("seabed_east", 2),
    "seabed_north_m": ("seabed_north", 2),
    "seabed_latitude_deg": ("seabed_latitude", 7),
    "seabed_longitude_deg": ("seabed_longitude", 7),
}
_BOX = {"box_left_px": "x0", "box_top_px": "y0", "box_right_px": "x1", "box_bottom_px": "y1"}
_TYPED = ("class", "site", "transect", "recording", "image")
_HEADINGS = (
    "track",
    "class",
    "review",
    "site",
    "transect",
    "time_utc",
    "elapsed_s",
    *_MEASURES,
    "vehicle_heading_deg",
    "recording",
    "frame",
    "image",
    *_BOX,
)
# What a spreadsheet would take for a formula, a date, or a number that it then writes otherwise.
_NOT_TEXT = re.compile(
    r"[=+\-@＝＋－＠].*|(?![1-9]\d{0,8}$)[\d.,/: %e$()-]*\d[\d.,/: %e$()-]*|true|false"
    r"|\d*[ -]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[ -]?\d+",
    re.IGNORECASE | re.DOTALL,
)


def as_text(name: str) -> str:
    return f"'{name}" if _NOT_TEXT.fullmatch(name) else name


def _rows(mission: Mission) -> Iterator[dict[str, Any]]:
    """What is unknown is None."""
    classes, review = mission.classes(), mission.review()
    recordings = {recording.id: recording for recording in mission.recordings()}
    for animal in animals(mission):
        info, yaw = classes[animal["class"]], animal["yaw"]
        recording = recordings[animal["recording"]]
        transect = next(
            (t.name for t in review.transects_of(recording.id) if t.holds(animal["first_stamp_ns"])), None
        )
        who = (animal["id"], info.name, review.standing(info), review.sites.get(recording.id), transect)
        when = (utc(animal["stamp_ns"]) or None, round((animal["stamp_ns"] - recording.start_ns) / 1e9, 3))
        measures = (animal[column] and round(animal[column], digits) for column, digits in _MEASURES.values())
        heading = None if yaw is None else round((90 - math.degrees(yaw)) % 360, 1)
        box = (animal["width"] and round(animal[column], 1) for column in _BOX.values())
        where = (recording.name, animal["number"], animal["image"], *box)
        yield dict(zip(_HEADINGS, (*who, *when, *measures, heading, *where), strict=True))


def write_csv(mission: Mission, file: TextIO) -> str:
    file.write("\ufeff")  # or Excel would not read it as UTF-8
    writer, count = csv.DictWriter(file, _HEADINGS), 0
    writer.writeheader()
    for row in _rows(mission):
        writer.writerow(row | {name: as_text(row[name] or "") for name in _TYPED})
        count += 1
    return f"{count} animals"


def write_geojson(mission: Mission, file: TextIO) -> str:
    """An animal with no place on the seabed is put where the vehicle was, and says so."""
    file.write('{"type": "FeatureCollection", "features": [')
    count = placed = 0
    for row in _rows(mission):
        source = next((of for of in ("seabed", "vehicle") if row[f"{of}_latitude_deg"] is not None), None)
        point = source and {
            "type": "Point",
            "coordinates": [row[f"{source}_{axis}_deg"] for axis in ("longitude", "latitude")],
        }
        feature = {"type": "Feature", "geometry": point, "properties": row | {"position_of": source}}
        file.write("," * bool(count) + "\n" + json.dumps(feature, ensure_ascii=False))
        count, placed = count + 1, placed + bool(source)
    file.write("\n]}\n")
    return f"{count} animals, {placed} of them with a position"
