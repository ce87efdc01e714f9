"""What the formats share: text files, paths written on another computer, and boxes."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.sources.images import IMAGE_SUFFIXES, list_files
from o2exp_ros.structures.dataset import LabelledImage

Box = tuple[str, Sequence[float]]  # class name, xyxy


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def to_numbers(values: Iterable[Any], where: str) -> list[float]:
    numbers = []
    for value in values:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{where}: {value!r} is not a number")
        numbers.append(number)
    return numbers


def tails(written: str | Path) -> list[Path]:
    """`C:\\a\\b.jpg` gives `a/b.jpg` and `b.jpg`: what may be left of a path after its files have moved."""
    path = PureWindowsPath(written)  # splits at both kinds of slash
    parts = path.parts[1:] if path.anchor else path.parts
    return [Path(*parts[start:]) for start in range(len(parts))]


def locate(written: str | Path, folders: Sequence[Path]) -> Path | None:
    """The longest tail of a written path that exists in one of the folders."""
    candidates = (folder / tail for tail in tails(written) for folder in folders)
    return next((path for path in candidates if path.exists()), None)


def usual_folders(labels: Path) -> list[Path]:
    """Where the images of the labels in this folder tend to be."""
    return [labels, *(root / name for root in (labels, labels.parent) for name in ("images", "JPEGImages"))]


class ImageFinder:
    """Finds the images that labels name: in the user's `--images` folder if given, else in `usual`."""

    def __init__(self, images: Path | None, usual: Sequence[Path]) -> None:
        self._folders = [images] if images else [folder for folder in usual if folder.is_dir()]
        self._hint = f"in {images}" if images else "near the labels; give its folder with --images"
        self._by_stem: dict[Path, dict[str, list[Path]]] = {}

    def by_name(self, written: str, where: str) -> Path:
        path = locate(written, self._folders) or Path(written)
        if not (path.is_absolute() and path.is_file()):
            raise InputError(f"{where}: image {written!r} not found {self._hint}")
        return path

    def by_stem(self, stem: Path, where: str) -> Path:
        """The image whose relative path, without its suffix, is `stem`."""
        for folder in self._folders:
            matches = self._stems(folder / stem.parent).get(stem.name, [])
            if len(matches) > 1:
                raise InputError(f"{where}: could label {matches[0]} or {matches[1]}; remove one")
            if matches:
                return matches[0]
        raise InputError(f"{where}: image {str(stem)!r} not found {self._hint}")

    def _stems(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._by_stem:
            stems = self._by_stem[folder] = {}
            for path in list_files(folder, IMAGE_SUFFIXES) if folder.is_dir() else []:
                stems.setdefault(path.stem, []).append(path)
        return self._by_stem[folder]


def labelled_image(path: Path, boxes: Iterable[Box]) -> LabelledImage:
    """The image with its boxes, less those of no area, which a stray click leaves in real exports."""
    kept = [(name, xyxy) for name, xyxy in boxes if xyxy[2] > xyxy[0] and xyxy[3] > xyxy[1]]
    xyxy = np.array([xyxy for _, xyxy in kept], np.float32).reshape(-1, 4)
    return LabelledImage(path, xyxy, tuple(name for name, _ in kept))
