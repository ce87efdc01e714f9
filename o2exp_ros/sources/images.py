"""Image files: finding them in a folder and decoding them."""

import re
from pathlib import Path

import cv2
import numpy as np

from o2exp_ros.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `frame2` before `frame10`, whatever the case."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_files(folder: Path, suffixes: frozenset[str] | set[str]) -> list[Path]:
    """The folder's files with one of these suffixes in any case, in natural order, without hidden ones."""
    try:
        paths = [p for p in folder.iterdir() if p.suffix.lower() in suffixes and not p.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    return sorted((p for p in paths if not p.is_dir()), key=lambda p: natural_key(p.name))


def read_image(path: Path) -> np.ndarray:
    """The picture as (H, W, 3) uint8 BGR, turned upright by its EXIF orientation."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    if bgr is None:
        raise InputError(f"{path}: not a readable image")
    return bgr
