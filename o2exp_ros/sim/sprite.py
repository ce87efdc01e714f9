"""One individual animal: turned, tinted, lit and given its shadow."""

from dataclasses import dataclass

import cv2
import numpy as np

from o2exp_ros.sim.animals import KINDS
from o2exp_ros.sim.shading import shade

MARGIN_PX = 10  # room for the shadow on every side
OVERSAMPLING = 2


@dataclass(frozen=True)
class Sprite:
    """A square picture that turns the ground under it into `ground * keep + bgr`."""

    bgr: np.ndarray  # (S, S, 3) float32
    keep: np.ndarray  # (S, S, 1) float32
    xyxy: np.ndarray  # (4,) the animal's tight box in the square, without its shadow

    def paint(self, ground: np.ndarray, left: int, top: int) -> None:
        """Draw on `ground` in place. The sprite may hang over its upper and lower edges, or miss it."""
        side = len(self.bgr)
        first, last = max(top, 0), min(top + side, len(ground))
        if first < last:
            under = ground[first:last, left : left + side]
            under *= self.keep[first - top : last - top]
            under += self.bgr[first - top : last - top]


def draw(kind: str, diameter_px: int, rng: np.random.Generator) -> Sprite:
    """A random individual, on a square of `diameter_px` with the margin around it."""
    side = diameter_px * OVERSAMPLING
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    x, y = np.meshgrid(axis, axis)
    turn = np.float32(rng.uniform(0, 2 * np.pi))
    cos, sin = np.cos(turn), np.sin(turn)
    body = KINDS[kind].body(cos * x + sin * y, cos * y - sin * x, rng)

    tint = (rng.uniform(0.92, 1.05) * rng.uniform(0.95, 1.05, 3)).astype(np.float32)
    opacity = np.clip(body.cover, 0, 1)
    bgr = _shrink(body.bgr * tint * (shade(body.height * side / 2) * opacity)[..., None])
    opacity = _shrink(opacity)

    cast = cv2.GaussianBlur(np.roll(opacity, (3, 2), (0, 1)), (0, 0), 3)
    contact = cv2.GaussianBlur(opacity, (0, 0), 1.5)
    keep = (1 - opacity) * (1 - 0.45 * cast) * (1 - 0.3 * contact)
    left, top, width, height = cv2.boundingRect((opacity > 0.25).astype(np.uint8))
    return Sprite(bgr, keep[..., None], np.array([left, top, left + width, top + height]))


def _shrink(layer: np.ndarray) -> np.ndarray:
    """An oversampled layer at its final size, inside the margin."""
    side = len(layer) // OVERSAMPLING
    small = cv2.resize(layer, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(small, MARGIN_PX, MARGIN_PX, MARGIN_PX, MARGIN_PX, cv2.BORDER_CONSTANT)
