"""YOLO: one text file for each image, with class numbers and boxes as fractions of the image."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

import yaml

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.datasets.common import (
    Box,
    ImageFinder,
    labelled_image,
    locate,
    read_lines,
    read_text,
    tails,
    to_numbers,
    usual_folders,
)
from o2exp_ros.sources.images import IMAGE_SUFFIXES, list_files, read_image
from o2exp_ros.structures.dataset import Dataset, LabelledImage

NAME_FILES = ("obj.names", "classes.names", "classes.txt")
_LABEL_FOLDERS = ("labels/train", "train/labels", "labels", "obj_train_data", ".")
_OVERHANG = 0.5  # of the image: a box may reach past the edge, but one given in pixels must be caught

Pair = tuple[Path, Path | None]  # an image and its label file; an image of background needs none


def read_yolo(path: Path, images: Path | None) -> Dataset:
    """Reads the data set that a `data.yaml`, an `obj.data` or a list of class names describes."""
    if path.suffix.lower() == ".data":
        names, splits = _read_darknet_config(path)
    elif path.suffix.lower() in (".yaml", ".yml"):
        names, splits = _read_ultralytics_config(path)
    else:
        names, splits = _read_names(path), []
    root = path.parent
    pairs: list[Pair] = []
    for split in splits or [next(root / name for name in _LABEL_FOLDERS if (root / name).is_dir())]:
        pairs += _listed_pairs(split, root, images) if split.is_file() else _folder_pairs(split, images)
    labelled = tuple(_read_pair(image, labels, names) for image, labels in pairs)
    return Dataset(labelled, tuple(dict.fromkeys(names.values())))


def _read_names(path: Path) -> dict[int, str]:
    lines = read_lines(path)
    if not lines:
        raise InputError(f"{path}: the file names no classes")
    for index, (number, _) in enumerate(lines):
        if number != index + 1:
            raise InputError(f"{path}, line {index + 1}: a blank line makes the class numbers ambiguous")
    return {number - 1: name for number, name in lines}


def _read_darknet_config(path: Path) -> tuple[dict[int, str], list[Path]]:
    rows = (line.partition("=") for _, line in read_lines(path))
    config = {key.strip(): value.strip() for key, _, value in rows}
    names = locate(config.get("names", "obj.names"), [path.parent])
    if names is None:
        raise InputError(f"{path}: the class names file {config.get('names', 'obj.names')!r} is missing")
    return _read_names(names), [
        _find_split(config["train"], [path.parent], path)
    ] if "train" in config else []


def _read_ultralytics_config(path: Path) -> tuple[dict[int, str], list[Path]]:
    try:
        config = yaml.load(read_text(path), yaml.BaseLoader)  # all strings: a class may be called "no"
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(
            f"{where}: not valid YAML: {getattr(error, 'problem', 'unprintable text')}"
        ) from error
    names = config.get("names") if isinstance(config, dict) else None
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(k.isdecimal() and isinstance(v, str) for k, v in names.items()):
        raise InputError(f"{path}: 'names' must list the classes, or map their numbers to names")
    roots = [path.parent / str(config.get("path", "")).replace("\\", "/"), path.parent]
    train = config.get("train") or []
    entries = train if isinstance(train, list) else [train]
    splits = [_find_split(str(entry), roots, path) for entry in entries]
    return dict(sorted((int(key), name) for key, name in names.items())), splits


def _find_split(written: str, roots: list[Path], config: Path) -> Path:
    """A list of images or a folder of them; the folder of labels where the images are kept elsewhere."""
    # Shorter tails find a data set that has moved, and Roboflow's `../train/images` beside its data.yaml.
    for tail in (Path(written.replace("\\", "/")), *tails(written)):
        for path in (root / name for name in (tail, _swap(tail, "images", "labels")) for root in roots):
            if path.exists():
                return path
    raise InputError(f"{config}: the train split {written!r} is missing")


def _swap(path: Path, old: str, new: str) -> Path:
    """The path with its last part called `old` renamed."""
    parts = list(path.parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def _listed_pairs(listing: Path, root: Path, images: Path | None) -> Iterator[Pair]:
    folders = [listing.parent, root]
    finder = ImageFinder(images, [*folders, *usual_folders(root)])
    for number, written in read_lines(listing):
        image = finder.by_name(written, f"{listing}, line {number}")
        text = tails(written)[0].with_suffix(".txt")
        labels = locate(_swap(text, "images", "labels"), folders) or locate(text, folders)
        beside = (_swap(image, "images", "labels").with_suffix(".txt"), image.with_suffix(".txt"))
        yield image, labels or next((path for path in beside if path.is_file()), None)


def _folder_pairs(split: Path, images: Path | None) -> list[Pair]:
    labels = _swap(split, "images", "labels")
    labels = labels if labels.is_dir() else split
    own_images = _swap(labels, "labels", "images")
    finder = ImageFinder(images, [own_images, *usual_folders(labels)])
    pairs: dict[Path, Path | None] = {}
    for path in _files_under(labels, {".txt"}):
        if path.name not in NAME_FILES and not path.name.startswith("README"):
            pairs[finder.by_stem(path.relative_to(labels).with_suffix(""), str(path))] = path
    if images is None and split != labels:
        pairs |= {image: None for image in _files_under(split, IMAGE_SUFFIXES) if image not in pairs}
    return list(pairs.items())


def _files_under(top: Path, suffixes: Collection[str]) -> Iterator[Path]:
    for folder, subfolders, _ in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from list_files(Path(folder), suffixes)


def _read_pair(image: Path, labels: Path | None, names: dict[int, str]) -> LabelledImage:
    rows = [_read_row(row, names, f"{labels}, line {n}") for n, row in read_lines(labels)] if labels else []
    if not rows:
        return labelled_image(image, [])
    height, width = read_image(image).shape[:2]
    scale = (width, height, width, height)
    boxes = [(name, [v * side for v, side in zip(xyxy, scale, strict=True)]) for name, xyxy in rows]
    return labelled_image(image, boxes)


def _read_row(row: str, names: dict[int, str], where: str) -> Box:
    """`class x y width height`, or `class x1 y1 x2 y2 ...` for an outline, which gives the box around it."""
    number, *values = to_numbers(row.split(), where)
    if len(values) < 4 or len(values) % 2:
        raise InputError(f"{where}: expected 'class x y width height', found {len(values) + 1} values")
    if not number.is_integer() or int(number) not in names:
        raise InputError(f"{where}: class {number:g} is not among the {len(names)} named classes")
    if not all(-_OVERHANG <= value <= 1 + _OVERHANG for value in values):
        raise InputError(f"{where}: coordinates must be fractions of the image, from 0 to 1")
    if len(values) > 4:
        xs, ys = values[::2], values[1::2]
        return names[int(number)], (min(xs), min(ys), max(xs), max(ys))
    x, y, width, height = values
    if width < 0 or height < 0:
        raise InputError(f"{where}: the box has a negative width or height")
    return names[int(number)], (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
