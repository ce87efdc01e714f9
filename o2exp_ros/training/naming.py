"""Proposing names for boxes from their embeddings, and contact sheets on which to check the names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import yaml_document
from o2exp_ros.inference.siglip.folder import LOGIT_SCALE

IGNORED_NAME = "ignored"  # training neither rewards nor punishes a box of this name

_NEIGHBOURS = 10
TILE_SIDE = 72
_COLUMNS, _MAX_ROWS = 20, 12


@dataclass(frozen=True)
class Kind:
    min_probability: float
    phrases: list[str]


def read_vocabulary(path: Path) -> dict[str, Kind]:
    with yaml_document(path) as document:
        if not (isinstance(document, dict) and document):
            raise InputError("holds no names")
        vocabulary = {}
        for name, entry in document.items():
            match entry:
                case {"min_probability": float(least), "phrases": [_, *_] as phrases} if 0 < least < 1:
                    vocabulary[str(name)] = Kind(least, list(map(str, phrases)))
                case _:
                    raise InputError(f"{name} needs a list of phrases, and a min_probability between 0 and 1")
        return vocabulary


def name_probabilities(boxes: np.ndarray, phrases: Sequence[np.ndarray]) -> np.ndarray:
    """(N, names), from the unit embeddings of the boxes (N, D) and of each name's phrases.

    Half is the box's own and half its nearest neighbours', so that clear views help to name poor ones.
    """
    own = np.column_stack([np.exp(LOGIT_SCALE * (boxes @ each.T).astype(float)).sum(1) for each in phrases])
    own /= own.sum(1, keepdims=True)
    centred = boxes - boxes.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    nearby = [own[np.argsort(-(centred @ row))[:_NEIGHBOURS]].mean(0) for row in centred]
    return (own + np.array(nearby)) / 2


def chosen_names(probabilities: np.ndarray, vocabulary: Mapping[str, Kind]) -> list[str]:
    """For each box, the name that most exceeds its least probability; `ignored` if none reaches it."""
    names, ratios = list(vocabulary), probabilities / [kind.min_probability for kind in vocabulary.values()]
    return [names[row.argmax()] if row.max() >= 1 else IGNORED_NAME for row in ratios]


def contact_sheet(tiles: Sequence[np.ndarray], probabilities: np.ndarray) -> np.ndarray:
    """An even sample of the tiles, the most probable first, each row headed by its probability."""
    count = min(len(tiles), _COLUMNS * _MAX_ROWS)
    shown = np.argsort(-probabilities)[np.linspace(0, len(tiles) - 1, count, dtype=int)]
    sheet = np.zeros((-(-count // _COLUMNS) * TILE_SIDE, _COLUMNS * TILE_SIDE, 3), np.uint8)
    for place, index in enumerate(shown.tolist()):
        top, left = (TILE_SIDE * n for n in divmod(place, _COLUMNS))
        sheet[top : top + TILE_SIDE, left : left + TILE_SIDE] = tiles[index]
        if not left:
            cv2.putText(sheet, f"{probabilities[index]:.2f}", (2, top + 14), 0, 0.45, (0, 255, 255))
    return sheet
