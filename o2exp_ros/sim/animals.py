"""The shape and colouring of each kind of animal, seen from above.

A kind is a function of the animal's own coordinates `u` and `v`, in which it fits inside the unit circle.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from o2exp_ros.sim.shading import mix


class Body(NamedTuple):
    cover: np.ndarray  # (S, S): 0 or less beside the animal, 1 or more where it is opaque
    height: np.ndarray  # (S, S), in the units of u and v
    bgr: np.ndarray  # (S, S, 3) in 0..255, unlit


class Kind(NamedTuple):
    body: Callable[[np.ndarray, np.ndarray, Generator], Body]
    diameter_px: tuple[int, int]  # smallest and largest


def echinus(u: np.ndarray, v: np.ndarray, rng: Generator) -> Body:
    """A dark ball whose fringe of fine spines the water blurs."""
    side = len(u)
    spines = np.zeros((side, side), np.uint8)
    for angle in rng.uniform(0, 2 * np.pi, 2 * side):
        lean = angle + rng.normal(0, 0.13)
        root = side / 2 * (1 + rng.uniform(0.1, 0.55) * np.array([np.cos(angle), np.sin(angle)]))
        tip = side / 2 * (1 + rng.uniform(0.62, 1) * np.array([np.cos(lean), np.sin(lean)]))
        cv2.line(spines, root.astype(int).tolist(), tip.astype(int).tolist(), 255, 1, cv2.LINE_AA)
    fringe = spines.astype(np.float32) / 255
    radius = np.hypot(u, v) + 0.025 * _blotches(side, 7, rng)
    cover = cv2.GaussianBlur(np.maximum(0.8 * fringe, (0.9 - radius) / 0.4).clip(0, 1), (0, 0), side / 19)
    bgr = mix((38, 36, 39), (61, 56, 63), fringe * (0.45 + 0.3 * _blotches(side, 24, rng)))
    return Body(cover, np.zeros_like(cover), bgr)


def starfish(u: np.ndarray, v: np.ndarray, rng: Generator) -> Body:
    """A bat star with five webbed arms: blue with orange spots towards the middle, or now and then orange."""
    radius, angle = np.hypot(u, v), np.arctan2(v, u)
    angle += radius * rng.uniform(0.05, 0.14) * np.sin(2 * angle + rng.uniform(0, 2 * np.pi))
    off_arm = np.arccos(0.985 * np.cos(5 * angle)) / np.pi
    web = rng.uniform(0.54, 0.62)
    outline = web + (1.07 - web) * (1 - off_arm) ** 2
    outline *= 0.96 + 0.04 * np.sin(angle + rng.uniform(0, 2 * np.pi))
    out = radius / outline
    speckle = _blotches(len(u), 26, rng)
    skin, spots = ((160, 116, 70), (66, 132, 240)) if rng.random() < 0.9 else ((62, 104, 214), (84, 150, 250))
    bgr = mix(skin, spots, 0.5 * speckle + 3 * (rng.uniform(0.48, 0.62) - out) * (1.2 - 0.5 * out))
    return Body((1 - out) * 25, 0.2 * _dome(out) * (1 - 0.6 * radius) + 0.004 * speckle, bgr)


def scallop(u: np.ndarray, v: np.ndarray, rng: Generator) -> Body:
    """A pale fan of ribs and growth bands, with two ears at the hinge."""
    ahead = v + 0.8
    reach, angle = np.hypot(u, ahead), np.arctan2(u, ahead)
    ribs = np.cos(angle * rng.uniform(36, 44))
    out = np.hypot(u / 0.97, (v - 0.05) / 0.9) - 0.016 * ribs
    fan = np.clip(30 * np.minimum(1 - out, (0.9 - np.abs(angle)) * reach), 0, 1)
    ears = 30 * np.minimum(0.42 - np.abs(u), 0.22 - np.abs(ahead - 0.2))
    bands = np.sin(reach * rng.uniform(11, 16) + rng.uniform(0, 2 * np.pi))
    bgr = mix((226, 232, 255), (150, 160, 232), 0.4 - 0.22 * reach + 0.14 * bands)
    bgr = mix(bgr, (104, 116, 168), -0.6 * ribs * fan * np.minimum(reach, 1))
    height = 0.2 * _dome(out) + fan * (0.03 + 0.008 * ribs * reach)
    return Body(np.maximum(fan, ears), height, bgr)


def holothurian(u: np.ndarray, v: np.ndarray, rng: Generator) -> Body:
    """A long, bent, reddish-brown body under pale warts."""
    bend = rng.choice((-1, 1)) * rng.uniform(0.2, 0.42)
    across = (v - float(bend) * (u**2 - 0.4)) / (rng.uniform(0.25, 0.3) * (1 + 0.1 * u))
    warts = _bumps(len(u), 0.19, 0.085, rng)
    out = np.sqrt((u / 0.94) ** 6 + across**2)
    folds = np.sin(30 * u + 1.5 * _blotches(len(u), 8, rng))
    bgr = mix((40, 62, 158), (50, 92, 196), 0.5 + 0.3 * _blotches(len(u), 12, rng))
    bgr = mix(bgr, (130, 186, 250), 1.7 * warts - 0.6)
    return Body((1 - out + 0.35 * warts) * 12, 0.24 * _dome(out) + 0.06 * warts + 0.004 * folds, bgr)


def sponge(u: np.ndarray, v: np.ndarray, rng: Generator) -> Body:
    """A lumpy yellow dome, pitted with pores."""
    angle = np.arctan2(v, u)
    lobes = sum(0.04 * np.sin(count * angle + rng.uniform(0, 2 * np.pi)) for count in (2, 3, 4))
    out = np.hypot(u, v) / (0.88 + lobes)
    pores = np.clip(2 * _bumps(len(u), 0.29, 0.115, rng), 0, 1) * np.clip(7 * (0.96 - out), 0, 1)
    grain = _blotches(len(u), 36, rng)
    bgr = mix((52, 200, 255), (40, 160, 236), 0.4 + 0.3 * _blotches(len(u), 6, rng))
    bgr = mix(bgr, (14, 66, 112), pores**2)
    return Body((1 - out + 0.012 * grain) * 25, 0.5 * _dome(out) - 0.05 * pores + 0.005 * grain, bgr)


KINDS = {
    "echinus": Kind(echinus, (42, 68)),
    "starfish": Kind(starfish, (54, 80)),
    "scallop": Kind(scallop, (52, 76)),
    "holothurian": Kind(holothurian, (76, 100)),
    "sponge": Kind(sponge, (58, 84)),
}


def _dome(out: np.ndarray) -> np.ndarray:
    """A rounded height: 1 where `out` is 0, and 0 from where it is 1."""
    return np.maximum(1 - out**2, 0) ** 0.7


def _blotches(side: int, cells: int, rng: Generator) -> np.ndarray:
    """Smooth noise with a spread of about 1 and `cells` features to a side."""
    lattice = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(lattice, (side, side), interpolation=cv2.INTER_CUBIC)


def _bumps(side: int, spacing: float, radius: float, rng: Generator) -> np.ndarray:
    """Evenly scattered cones of height 1. `spacing` and `radius` are in the units of u and v."""
    steps = np.arange(0, side, spacing * side / 2)
    peaks = np.stack(np.meshgrid(steps, steps)).reshape(2, -1)
    peaks += rng.uniform(-0.3, 0.3, peaks.shape) * steps[1]
    elsewhere = np.ones((side, side), np.uint8)
    elsewhere[tuple(peaks.astype(int) % side)] = 0
    return np.maximum(1 - cv2.distanceTransform(elsewhere, cv2.DIST_L2, 5) / (radius * side / 2), 0)
