"""Image files: finding them in a folder and decoding them."""

import re
import struct
from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
MAX_SIDE = 8192

_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def is_image_name(name: str) -> bool:
    """Whether a frame of this name is a still."""
    return Path(name).suffix.lower() in IMAGE_SUFFIXES


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `frame2` before `frame10`, whatever the case."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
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
    return decode_image(data, str(path))


def decode_image(data: bytes, where: str) -> np.ndarray:
    """The picture in the bytes of an image file; `where` names them in messages."""
    check_size(_declared_size_wh(data), where)
    try:
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        bgr = None
    if bgr is None:
        raise InputError(f"{where}: not a readable image")
    check_size((bgr.shape[1], bgr.shape[0]), where)
    return bgr


def check_size(size_wh: tuple[int, int], where: str) -> None:
    if max(size_wh) > MAX_SIDE:
        raise InputError(f"{where}: {size_wh[0]}x{size_wh[1]} is over the limit of {MAX_SIDE} pixels a side")


def _declared_size_wh(data: bytes) -> tuple[int, int]:
    """The size in a PNG or JPEG header, else (0, 0). OpenCV tells a size only after decoding every pixel."""
    if data.startswith(b"\x89PNG") and data[12:16] == b"IHDR" and len(data) >= 24:
        return struct.unpack_from(">II", data, 16)
    offset = 2
    while data.startswith(b"\xff\xd8") and offset + 9 <= len(data) and data[offset] == 0xFF:
        marker, length, height, width = struct.unpack_from(">xBHxHH", data, offset)
        if marker in _JPEG_FRAME_MARKERS:
            return width, height
        offset += 1 if marker == 0xFF else 2 + length
    return 0, 0
