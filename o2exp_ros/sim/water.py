"""What the water and the camera do to the picture."""

import cv2
import numpy as np

TRANSMISSION_BGR = (0.66, 0.74, 0.62)
HAZE_BGR = (32, 46, 16)
VIGNETTE = 0.3  # the share of the ground's light that is lost in the corners
BLUR_PX = 0.7
NOISE = 1.8  # standard deviation, in grey levels
NOISE_OFFSETS = 64


class Water:
    """Greenish haze, vignette, slight blur and sensor noise."""

    def __init__(self, seed: int, size_wh: tuple[int, int]) -> None:
        width, height = size_wh
        self._seed = seed
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        falloff = 1 - VIGNETTE * (x**2 + y**2) / 2
        self._gain = (255 * falloff[..., None] * TRANSMISSION_BGR).round().astype(np.uint8)
        shape = (height + NOISE_OFFSETS, width + NOISE_OFFSETS, 3)
        self._noisy_haze = np.random.default_rng(seed).normal(HAZE_BGR, NOISE, shape).round().astype(np.uint8)

    def photograph(self, ground: np.ndarray, t: float) -> np.ndarray:
        """The camera's picture of `ground`, both (H, W, 3) uint8. The time picks the noise."""
        height, width = ground.shape[:2]
        x, y = np.random.default_rng((self._seed, round(t * 1000))).integers(NOISE_OFFSETS, size=2)
        dimmed = cv2.multiply(cv2.GaussianBlur(ground, (3, 3), BLUR_PX), self._gain, scale=1 / 255)
        return cv2.add(dimmed, self._noisy_haze[y : y + height, x : x + width])
