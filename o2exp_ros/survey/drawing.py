"""Detections drawn on a picture, in colours that colour-blind people can tell apart."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from o2exp_ros.structures.classes import UNKNOWN_NAME, ClassInfo, Origin
from o2exp_ros.structures.detections import Detections

BASE_BGR, LEARNED_BGR, UNKNOWN_BGR = (233, 180, 86), (0, 159, 230), (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_CONTEXT = 1.2


@lru_cache(256)
def _font_file(letters: frozenset[str]) -> str:
    """One of this computer's fonts that has the letters; OpenCV's own lacks most scripts."""
    if shutil.which("fc-match"):
        wanted = "sans:charset=" + " ".join(f"{ord(letter):x}" for letter in sorted(letters))
        if found := subprocess.run(
            ["fc-match", "-f", "%{file}", wanted], capture_output=True, check=False
        ).stdout:
            return os.fsdecode(found)
    return str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@lru_cache(512)
def _ink(text: str, scale: float) -> np.ndarray:
    """How much of each pixel (H, W) the text covers, of 255."""
    (width, height), below = cv2.getTextSize(text if text.isascii() else "Ag", _FONT, scale, 1)
    if text.isascii():
        ink = np.zeros((height + below + 2, width + 4), np.uint8)
        return cv2.putText(ink, text, (2, height + 2), _FONT, scale, (255,), 1, cv2.LINE_AA)
    font = ImageFont.truetype(
        _font_file(frozenset(c for c in text if not c.isascii())), round(32 * scale) or 1
    )
    plate = Image.new("L", (round(font.getlength(text)) + 4, round(1.4 * font.size)))
    ImageDraw.Draw(plate).text((2, plate.height / 2), text, 255, font, "lm")
    return np.asarray(plate)


def draw_label(
    bgr: np.ndarray, text: str, xy: tuple[int, int], background: tuple[int, int, int], more: str = ""
) -> None:
    """Dark text, and `more` after it, on a plate whose lower left corner is at `xy`, or as near as fits."""
    inks = [_ink(part, 0.42 * max(bgr.shape[:2]) / 640) for part in (text, more) if part]
    x = max(0, min(xy[0], bgr.shape[1] - sum(ink.shape[1] for ink in inks)))
    bottom = max(xy[1], *map(len, inks))
    for ink in inks:
        plate = bgr[bottom - len(ink) : bottom, x : x + ink.shape[1]]
        plate[:] = (1 - ink[: len(plate), : plate.shape[1], None] / 255) * background
        x += ink.shape[1]


def crop(bgr: np.ndarray, xyxy: np.ndarray, side: int) -> np.ndarray:
    """A square picture of one object."""
    around = max(2, round(_CONTEXT * float((xyxy[2:] - xyxy[:2]).max())))
    return cv2.resize(
        cv2.getRectSubPix(bgr, (around, around), ((xyxy[:2] + xyxy[2:]) / 2).tolist()), (side, side)
    )


def label_colour(label: int, classes: Sequence[ClassInfo]) -> tuple[int, int, int]:
    return UNKNOWN_BGR if label < 0 else BASE_BGR if classes[label].origin == Origin.BASE else LEARNED_BGR


def annotated(bgr: np.ndarray, found: Detections, classes: Sequence[ClassInfo]) -> np.ndarray:
    """A copy with base classes in blue, learned ones in orange and unknown objects in thin white."""
    canvas = bgr.copy()
    for xyxy, score, label in zip(
        found.xyxy.round().astype(int).tolist(), found.scores, found.labels, strict=True
    ):
        info = classes[label] if label >= 0 else None
        colour = label_colour(label, classes)
        cv2.rectangle(canvas, xyxy[:2], xyxy[2:], colour, 2 if info else 1)
        draw_label(canvas, info.caption if info else UNKNOWN_NAME, (xyxy[0], xyxy[1]), colour, f"{score:.2f}")
    return canvas
