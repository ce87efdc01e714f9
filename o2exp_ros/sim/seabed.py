"""An endless seabed under a downward-looking camera, with the truth about what is in view.

Ground coordinates are pixels, with y pointing down the picture. The vehicle flies towards negative y.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from o2exp_ros.sim.animals import KINDS
from o2exp_ros.sim.sand import sand
from o2exp_ros.sim.sprite import MARGIN_PX, Sprite, draw
from o2exp_ros.sim.water import Water
from o2exp_ros.structures.frame import fitted_size_wh

LONG_SIDE_PX = 640  # the scene is drawn at this size, then scaled to the size asked for
MIN_SHORT_SIDE_PX = 160
SPEED_PX_S = 70
SWAY_PX = 12
SWAY_PERIOD_S = 9
TILE_PX = 48  # the height of a tile, and so the farthest that the ground is made ahead of the picture
ANIMALS_IN_VIEW = 7
TYPICAL_BOX_PX = 60
PLACEMENT_TRIES = 20


@dataclass(frozen=True)
class View:
    """A picture, and the N animals that are wholly or partly in it."""

    bgr: np.ndarray  # (H, W, 3) uint8
    xyxy: np.ndarray  # (N, 4) float32 tight boxes, clipped to the frame
    kinds: tuple[str, ...]  # (N,)
    ids: np.ndarray  # (N,) int64, the same for an animal in every view
    visible: np.ndarray  # (N,) float32, the fraction of each box that is inside the frame


@dataclass(frozen=True)
class _Animal:
    id: int
    kind: str
    seed: int
    left: int  # left, top and side give its sprite's square on the ground
    top: int
    side: int

    @cached_property
    def sprite(self) -> Sprite:
        return draw(self.kind, self.side - 2 * MARGIN_PX, np.random.default_rng(self.seed))


def corner(t: float) -> tuple[int, int]:
    """The ground at the picture's top left, `t` seconds into the dive."""
    return round(SWAY_PX * (1 + math.sin(2 * math.pi * t / SWAY_PERIOD_S))), -round(SPEED_PX_S * t)


class Seabed:
    """A seeded dive. The picture scrolls from top to bottom, and the ground is made just before it shows."""

    def __init__(self, seed: int = 0, size_wh: tuple[int, int] = (640, 360)) -> None:
        if min(size_wh) < 1 or min(fitted_size_wh(size_wh, LONG_SIDE_PX)) < MIN_SHORT_SIDE_PX:
            raise ValueError(f"size {size_wh} is empty or too narrow to hold the animals")
        self.size_wh = size_wh
        self._width, self._height = fitted_size_wh(size_wh, LONG_SIDE_PX)
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._water = Water(seed, (self._width, self._height))
        self._kinds = tuple(KINDS)
        self._deck: list[str] = []
        self._animals: list[_Animal] = []
        self._tiles: dict[int, np.ndarray] = {}  # by their first ground row
        self._next_id = 0
        self._next_bottom = self._height + TYPICAL_BOX_PX
        self._t = 0.0

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds that populate the ground not yet made. A name given twice is twice as frequent."""
        return self._kinds

    @kinds.setter
    def kinds(self, kinds: Sequence[str]) -> None:
        if unknown := [kind for kind in kinds if kind not in KINDS]:
            raise ValueError(f"unknown kind {unknown[0]!r}; choose from {', '.join(KINDS)}")
        if tuple(kinds) != self._kinds:
            self._kinds, self._deck = tuple(kinds), []

    def view(self, t: float) -> View:
        """What the camera sees `t` seconds into the dive. Time must not go backwards."""
        if not self._t <= t < math.inf:
            raise ValueError(f"time must be finite and at least {self._t} s, not {t}")
        self._t = t
        left, top = corner(t)

        rows = range(top - top % TILE_PX, top + self._height, TILE_PX)
        self._populate(rows[0])
        self._animals = [animal for animal in self._animals if animal.top < rows[-1] + TILE_PX]
        self._tiles = {row: self._tiles[row] if row in self._tiles else self._tile(row) for row in rows}
        ground = np.vstack(list(self._tiles.values()))[top - rows[0] :]
        bgr = self._water.photograph(ground[: self._height, left : left + self._width], t)
        return self._with_truth(bgr, left, top)

    def _with_truth(self, bgr: np.ndarray, left: int, top: int) -> View:
        boxes = [a.sprite.xyxy + (a.left - left, a.top - top) * 2 for a in self._animals]
        whole = np.array(boxes, np.float64).reshape(-1, 4)
        frame = (self._width, self._height) * 2
        clipped = whole.clip(0, frame)
        visible = _area(clipped) / _area(whole)
        shown = np.flatnonzero(visible)
        return View(
            bgr=cv2.resize(bgr, self.size_wh),
            xyxy=(clipped[shown] * (self.size_wh * 2) / frame).astype(np.float32),
            kinds=tuple(self._animals[i].kind for i in shown),
            ids=np.array([self._animals[i].id for i in shown], np.int64),
            visible=visible[shown].astype(np.float32),
        )

    def _tile(self, top: int) -> np.ndarray:
        ground = sand(self._seed, top, (self._width + 2 * SWAY_PX, TILE_PX))
        for animal in self._animals:
            animal.sprite.paint(ground, animal.left, animal.top - top)
        return ground.clip(0, 255).astype(np.uint8)

    def _populate(self, top: int) -> None:
        """Place every animal that reaches below ground row `top`."""
        spacing = (self._height + TYPICAL_BOX_PX) / ANIMALS_IN_VIEW
        while self._next_bottom > top:
            if self._kinds:
                self._place(self._next_bottom)
            self._next_bottom -= round(spacing * self._rng.uniform(0.6, 1.4))

    def _place(self, bottom: int) -> None:
        """Put the next kind of a shuffled deck on free ground, where the sway never cuts it off."""
        if not self._deck:
            self._deck = [self._kinds[i] for i in self._rng.permutation(len(self._kinds))]
        smallest, largest = KINDS[self._deck[-1]].diameter_px
        side = int(self._rng.integers(smallest, largest + 1)) + 2 * MARGIN_PX
        neighbours = [animal for animal in self._animals if animal.top < bottom]
        for left in self._rng.integers(2 * SWAY_PX, self._width - side, PLACEMENT_TRIES).tolist():
            if all(left + side <= other.left or other.left + other.side <= left for other in neighbours):
                seed = int(self._rng.integers(2**63))
                self._animals.append(
                    _Animal(self._next_id, self._deck.pop(), seed, left, bottom - side, side)
                )
                self._next_id += 1
                return


def _area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])
