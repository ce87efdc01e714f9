"""COCO: one JSON file of images, categories and annotations."""

import json
from pathlib import Path
from typing import Any

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.datasets.common import (
    Box,
    ImageFinder,
    labelled_image,
    read_text,
    to_numbers,
    usual_folders,
)
from o2exp_ros.structures.dataset import Dataset


def read_coco(path: Path, images: Path | None) -> Dataset:
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error
    names = _by_id(document, "categories", "name", path)
    files = _by_id(document, "images", "file_name", path)

    boxes: dict[str, list[Box]] = {image_id: [] for image_id in files}
    for where, entry in _entries(document, "annotations", ("image_id", "category_id", "bbox"), path):
        image_id, category_id, bbox = str(entry["image_id"]), str(entry["category_id"]), entry["bbox"]
        if image_id not in files:
            raise InputError(f"{where}: no image has the id {image_id!r}")
        if category_id not in names:
            raise InputError(f"{where}: no category has the id {category_id!r}")
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise InputError(f"{where}: bbox must be [x, y, width, height]")
        x, y, width, height = to_numbers(bbox, where)
        if width < 0 or height < 0:
            raise InputError(f"{where}: bbox has a negative width or height")
        if entry.get("iscrowd") not in (1, "1"):
            boxes[image_id].append((names[category_id], (x, y, x + width, y + height)))

    finder = ImageFinder(images, _image_folders(path))
    labelled = (labelled_image(finder.by_name(files[key], str(path)), boxes[key]) for key in files)
    return Dataset(tuple(labelled), tuple(dict.fromkeys(names.values())))


def _image_folders(path: Path) -> list[Path]:
    """The usual folders, after those named for the split: `instances_train.json` labels `images/train`."""
    split = path.stem.removeprefix("instances_")
    usual = usual_folders(path.parent)
    return [*(folder / split for folder in (*usual, path.parent.parent)), *usual]


def _entries(document: Any, key: str, fields: tuple[str, ...], path: Path) -> list[tuple[str, Any]]:
    """The objects of a top-level list, each with its place in the file for messages."""
    if not isinstance(document, dict) or not isinstance(document.get(key), list):
        raise InputError(f"{path}: not a COCO data set: it has no {key!r} list")
    entries = [(f"{path}, {key}[{index}]", entry) for index, entry in enumerate(document[key])]
    for where, entry in entries:
        for field in fields:
            if not isinstance(entry, dict) or entry.get(field) in (None, ""):
                raise InputError(f"{where}: {field!r} is missing")
    return entries


def _by_id(document: Any, key: str, field: str, path: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for where, entry in _entries(document, key, ("id", field), path):
        if str(entry["id"]) in values:
            raise InputError(f"{where}: the id {entry['id']!r} is used twice")
        values[str(entry["id"])] = str(entry[field]).strip()
    return values
