"""Endless sand. A row depends only on the seed and its position, so strips join without a seam."""

import cv2
import numpy as np

from o2exp_ros.sim.shading import mix, shade

RIPPLE_PX = 34


def sand(seed: int, top: int, size_wh: tuple[int, int]) -> np.ndarray:
    """The strip whose first row is ground row `top`, as (H, W, 3) float32 BGR in 0..255."""
    width, height = size_wh[0], size_wh[1] + 2  # shading needs a row on either side
    top -= 1

    def noise(layer: int, cell: int) -> np.ndarray:
        return _noise((seed, layer), cell, top, (width, height))

    swell, patches, mottle, grain = noise(0, 128), noise(1, 96), noise(2, 16), noise(3, 2)
    rows = (np.arange(top, top + height) % RIPPLE_PX).astype(np.float32)[:, None]
    columns = np.arange(width, dtype=np.float32)
    ripple = np.sin((rows + 0.3 * columns) * (2 * np.pi / RIPPLE_PX) + 2.2 * swell + 0.7 * noise(4, 48))
    ripple *= np.clip(0.65 - 0.3 * patches, 0.1, 1)
    gravel = np.clip(2 * (noise(5, 4) + 0.25 * patches - 0.2 * ripple - 1.75), 0, 1)

    colour = mix((150, 172, 182), (108, 142, 138), 0.35 + 0.25 * patches + 0.08 * mottle + 0.1 * swell)
    tone = noise(6, 8)
    colour = mix(colour, (208, 218, 222), gravel * tone)
    colour = mix(colour, (84, 98, 106), -gravel * tone)
    light = shade(1.3 * ripple + 0.3 * mottle + 1.2 * gravel) * (1 + 0.045 * grain + 0.012 * tone)
    return (colour * light[..., None])[1:-1]


def _noise(key: tuple[int, int], cell: int, top: int, size_wh: tuple[int, int]) -> np.ndarray:
    """Smooth noise with a spread of about 1 and features `cell` pixels apart, from ground row `top`."""
    width, height = size_wh
    first, last = top // cell - 2, (top + height) // cell + 2
    lattice = np.stack(
        [
            np.random.default_rng((*key, row % 2**32)).standard_normal(width // cell + 2, np.float32)
            for row in range(first, last + 1)
        ]
    )
    smooth = cv2.resize(lattice, None, fx=cell, fy=cell, interpolation=cv2.INTER_CUBIC)
    start = top - first * cell
    return smooth[start : start + height, :width]
