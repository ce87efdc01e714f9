"""Random shapes pasted into training crops as examples of `unknown`.

A data set labels a few kinds of thing. Shapes of every outline, pattern and contrast teach the
open-set detector that an object need not be one of those.
"""

import cv2
import numpy as np

_CANVAS = 128
_POINTS = 240
_SIDES, _VIVID_SIDES = (45, 135, 260), (30, 55, 110)  # least, commonest and greatest
_GLYPHS = list("0123456789" * 3 + "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + "  ::/.=-m" * 2)


def _outline(rng: np.random.Generator) -> np.ndarray:
    """A closed curve (N, 2) that spans the unit square: lobed, stretched, bent, roughened and turned."""
    angle = np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
    orders = np.arange(2, 8)
    lobes = rng.normal(0, rng.uniform(0.02, 0.3) / orders) * np.cos(
        orders * angle[:, None] + rng.uniform(0, 7, 6)
    )
    bluntness = rng.uniform(2, 3.5)
    radius = np.exp(lobes.sum(1)) / np.linalg.norm([np.cos(angle), np.sin(angle)], bluntness, axis=0)
    x, y = radius * np.cos(angle), radius * np.sin(angle) / np.exp(rng.uniform(0, 1.45))
    bumps = np.interp(angle, np.linspace(0, 2 * np.pi, 80), rng.standard_normal(80).clip(0))
    points = (
        x + 1j * (y + rng.normal(0, 0.2) * x**2) + bumps * rng.choice([0, 0.04, 0.1]) * np.exp(1j * angle)
    )
    points *= np.exp(1j * rng.uniform(0, 7))
    curve = np.stack([points.real, points.imag], 1)
    return (curve - curve.min(0)) / np.ptp(curve, axis=0).max()


def _noise(rng: np.random.Generator, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (_CANVAS, _CANVAS), interpolation=cv2.INTER_CUBIC)


def _pattern(rng: np.random.Generator, donor: np.ndarray) -> np.ndarray:
    """A texture (canvas, canvas, 3) of zero mean and unit spread."""
    kind = rng.integers(-1, 6)
    if kind <= 1:
        side = min(int(rng.integers(48, 240)), *donor.shape[:2])
        top, left = (rng.integers(length - side + 1) for length in donor.shape[:2])
        patch = donor[top : top + side, left : left + side]
        texture = cv2.resize(patch, (_CANVAS, _CANVAS)).astype(np.float32)
    else:
        if kind == 2:
            phase = np.tensordot(rng.normal(0, 0.35, 2), np.mgrid[:_CANVAS, :_CANVAS], 1)
            grey = np.sin(phase + 2 * _noise(rng, 4))
        elif kind <= 4:
            spots = np.maximum(_noise(rng, int(rng.integers(10, 36))) - rng.uniform(0.5, 1.2), 0)
            grey = spots * rng.choice([-1, 1]) - np.roll(spots, 3, 0) * rng.uniform()
        else:
            grey = _noise(rng, int(rng.integers(3, 32)))
        texture = (grey[..., None] * rng.normal(1, 0.3, 3)).astype(np.float32)
    texture -= texture.mean((0, 1))
    return texture / (texture.std() + 1e-3)


def paste_cutout(
    crop: np.ndarray,
    donor: np.ndarray,
    spread: np.ndarray,
    taken: np.ndarray,
    rng: np.random.Generator,
    most_covered: float = 0.45,
    *,
    vivid: bool = False,
) -> np.ndarray | None:
    """Paint one shape on a float crop and return its box, or None if its place was taken.

    `donor` lends texture, `spread` (3,) is the frame's own contrast and `taken` (N, 4) are boxes of which
    it may cover the share `most_covered`. A `vivid` shape is small and strongly coloured, so that colour
    alone makes no class.
    """
    side = int(min(np.exp(rng.triangular(*np.log(_VIVID_SIDES if vivid else _SIDES))), *crop.shape[:2]))
    top, left = (int(rng.integers(length - side + 1)) for length in crop.shape[:2])
    curve = (0.1 + 0.8 * _outline(rng)) * _CANVAS
    box = np.concatenate([curve.min(0), curve.max(0)]) * side / _CANVAS + [left, top, left, top]
    shared = np.clip(np.minimum(box[2:], taken[:, 2:]) - np.maximum(box[:2], taken[:, :2]), 0, None).prod(1)
    if (shared > most_covered * (taken[:, 2:] - taken[:, :2]).prod(1)).any():
        return None

    mask = cv2.fillPoly(np.zeros((_CANVAS, _CANVAS), np.float32), [curve.round().astype(np.int32)], (1.0,))
    dome = cv2.GaussianBlur(mask, (0, 0), rng.uniform(4, 9))
    light = rng.normal((0, 3), 2.5)
    slope_y, slope_x = np.gradient(dome)
    relief = (slope_x * light[0] + slope_y * light[1]) * rng.uniform(0, 6)
    shadow = np.roll(dome, light.round().astype(int).tolist(), (1, 0)) * rng.uniform() ** 2 * 1.2
    # Some are camouflaged and show by their pattern alone; some stand out in any water.
    tint = (rng.normal() + rng.normal(0, rng.uniform() ** 2, 3)) * rng.choice([0.15, 0.6, 1.6])
    if vivid:
        tint = rng.normal(0, 2.5, 3)
    texture = _pattern(rng, donor) * rng.uniform(0.15, 0.9) + _pattern(rng, donor) * rng.uniform(0, 0.4)
    fading = (1 + 0.4 * _noise(rng, 3)).clip(0.2)[..., None]
    body = texture * fading + relief[..., None] + tint + _noise(rng, 3)[..., None] * rng.uniform(0, 0.4)

    edge = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.3, 2.5))
    layers = cv2.resize(np.dstack([body, edge, shadow]).astype(np.float32), (side, side))
    layers = cv2.GaussianBlur(layers, (0, 0), rng.uniform(0.5, 2.2))
    # The shape takes on the light of its place and the camera's grain, as a real object does.
    ground = crop[top : top + side, left : left + side]
    light_field = cv2.resize(cv2.resize(ground, (2, 2), interpolation=cv2.INTER_AREA), (side, side))
    grain = ground - cv2.GaussianBlur(ground, (0, 0), 0.8)
    contrast = spread * rng.uniform(0.35, 1.1)
    paint = light_field + grain * rng.uniform() + layers[..., :3] * contrast
    opacity = layers[..., 3:4] * min(1.0, rng.uniform(0.6, 1.6))
    ground[:] = np.clip((ground - layers[..., 4:] * contrast) * (1 - opacity) + paint * opacity, 0, 255)
    return box


def write_caption(crop: np.ndarray, rng: np.random.Generator) -> None:
    """Burn lines of text into a crop of bytes, as a recorder does. They get no box: text is no object."""
    font, scale, grey = int(rng.choice([0, 2, 3])), rng.uniform(0.35, 1), rng.uniform(170, 255)
    left, top = rng.uniform(-0.2, 0.9, 2) * crop.shape[1::-1]
    for line in range(rng.integers(1, 4)):
        text, at = (
            "".join(rng.choice(_GLYPHS, rng.integers(3, 18))),
            (int(left), int(top + 34 * scale * line)),
        )
        for shift, colour in ((1, 20.0), (0, grey)):
            cv2.putText(
                crop, text, (at[0] + shift, at[1] + shift), font, scale, (colour,) * 3, 1 + (scale > 0.6)
            )
