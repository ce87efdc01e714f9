"""The light that falls on the sand and on the animals."""

import cv2
import numpy as np

LIGHT_XYZ = (-0.38, -0.48, 0.79)  # unit vector towards the light, which is above the picture's top left
AMBIENT = 0.4


def shade(height: np.ndarray) -> np.ndarray:
    """The brightness of a matt surface, 1 where it is level. `height` is (H, W) float32, in pixels."""
    slope_x = cv2.Sobel(height, cv2.CV_32F, 1, 0, scale=1 / 8)
    slope_y = cv2.Sobel(height, cv2.CV_32F, 0, 1, scale=1 / 8)
    x, y, z = LIGHT_XYZ
    facing = (z - x * slope_x - y * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    return AMBIENT + (1 - AMBIENT) / z * np.maximum(facing, 0)


def mix(base: np.ndarray | tuple[int, ...], over: tuple[int, ...], amount: np.ndarray) -> np.ndarray:
    """The colour or picture `base` covered with the colour `over` by `amount` (H, W), clipped to 0..1."""
    under = np.asarray(base, np.float32)
    return under + (np.asarray(over, np.float32) - under) * np.clip(amount, 0, 1)[..., None]
