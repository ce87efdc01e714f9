"""Augmented crops of a data set, for base training."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor

from o2exp_ros.classes import IGNORED, UNKNOWN
from o2exp_ros.dataset import Dataset
from o2exp_ros.frame import fit
from o2exp_ros.model.targets import Targets
from o2exp_ros.model.trunk import colour_statistics, padded_length
from o2exp_ros.settings import Settings
from o2exp_ros.sources.images import read_image
from o2exp_ros.training.cutouts import paste_cutout

_CACHED_IMAGES = 1500
_CLOSE_UPS = 0.2


@dataclass(frozen=True)
class Picture:
    """A labelled image at the detector's size."""

    bgr: np.ndarray
    xyxy: np.ndarray
    labels: np.ndarray
    mean: np.ndarray
    spread: np.ndarray


def crop_boxes(xyxy: np.ndarray, labels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that reach into a square crop, clipped. Slivers and specks become ignored."""
    clipped = xyxy.clip(0, size)
    sides = clipped[:, 2:] - clipped[:, :2]
    visible = sides.prod(1) / np.maximum((xyxy[:, 2:] - xyxy[:, :2]).prod(1), 1e-6)
    labels = np.where((visible < 0.45) | (sides.max(1) < 7), IGNORED, labels)
    return clipped[visible > 0], labels[visible > 0]


class Crops:
    """Classes outside `known` are examples of unknown objects."""

    def __init__(self, dataset: Dataset, known: Sequence[str], settings: Settings) -> None:
        self.images = dataset.images
        self.settings = settings
        self.size = padded_length(settings.train.crop_size)
        index = {name: n for n, name in enumerate(known)}
        self.labels = [
            np.array([index.get(n, UNKNOWN) for n in image.names], np.int64) for image in self.images
        ]
        self.picture = lru_cache(_CACHED_IMAGES)(self._read)
        # Images are drawn more often for holding many objects of the known classes.
        worth = np.array([(labels >= 0).sum() for labels in self.labels])
        odds = np.sqrt(worth + 0.3 * worth.mean())
        self.odds = odds / odds.sum()

    def _read(self, index: int) -> Picture:
        original = read_image(self.images[index].path)
        bgr = fit(original, self.settings.model.input_size)
        xyxy = self.images[index].xyxy * (max(bgr.shape[:2]) / max(original.shape[:2]))
        return Picture(bgr, xyxy, self.labels[index], *colour_statistics(bgr))

    def batches(self, steps: range) -> Iterator[tuple[Tensor, Targets]]:
        """Each is made while the one before it is in use."""
        with ThreadPoolExecutor(1) as worker:
            coming = worker.submit(self.batch, steps.start)
            for step in steps:
                ready, coming = coming, worker.submit(self.batch, step + 1)
                yield ready.result()

    def batch(self, step: int) -> tuple[Tensor, Targets]:
        """The same step always gives the same batch, so a resumed run follows the uninterrupted one."""
        rng = np.random.default_rng([self.settings.train.seed, step])
        chosen = rng.choice(len(self.images), self.settings.train.batch_size, p=self.odds).tolist()
        pictures = [self.picture(index) for index in chosen]
        pixels, xyxy, labels = zip(
            *(self._crop(picture, pictures[n - 1].bgr, rng) for n, picture in enumerate(pictures)),
            strict=True,
        )
        targets = Targets.padded([torch.from_numpy(b) for b in xyxy], [torch.from_numpy(n) for n in labels])
        return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2), targets

    def _view(self, picture: Picture, rng: np.random.Generator) -> np.ndarray:
        """The affine map (2, 3) to a crop: zoomed, stretched, mirrored, and often near an object."""
        zoom = np.exp(rng.triangular(np.log(0.6), 0, np.log(1.7)))
        size_wh = np.array(picture.bgr.shape[1::-1])
        centre = rng.uniform(0, size_wh)
        if len(picture.xyxy) and rng.random() < 0.85:
            # Each class in the picture is as likely as the next, and is often seen from much closer.
            of_class = picture.xyxy[picture.labels == rng.choice(np.unique(picture.labels))]
            box = of_class[rng.integers(len(of_class))]
            side = max((box[2:] - box[:2]).max(), 1)
            if rng.random() < _CLOSE_UPS:
                zoom = min(rng.uniform(0.25, 0.7) * self.size / side, 3.5)
            zoom = max(min(zoom, 0.9 * self.size / side), 0.4)
            centre = (box[:2] + box[2:]) / 2 + rng.uniform(-0.33, 0.33, 2) * self.size / zoom
        scale = zoom * np.exp(rng.normal(0, 0.12) * np.array([1, -1]))
        reach = np.minimum(self.size / scale, size_wh) / 2
        centre = centre.clip(reach, size_wh - reach)
        linear = np.diag(scale * np.where(rng.random(2) < (0.5, 0.15), -1, 1))
        if rng.random() < 0.15:
            linear = linear[::-1]
        return np.column_stack([linear, self.size / 2 - linear @ centre])

    def _crop(
        self, picture: Picture, donor: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        view = self._view(picture, rng)
        on_pixel_centres = np.column_stack([view[:, :2], view[:, 2] + view[:, :2].sum(1) / 2 - 0.5])
        crop = cv2.warpAffine(
            picture.bgr, on_pixel_centres, (self.size, self.size), borderValue=picture.mean.tolist()
        ).astype(np.float32)
        ends = picture.xyxy.reshape(-1, 2, 2) @ view[:, :2].T + view[:, 2]
        xyxy, labels = crop_boxes(np.hstack([ends.min(1), ends.max(1)]), picture.labels, self.size)

        if rng.random() < self.settings.train.cutout_share:
            for _ in range(rng.integers(1, 4)):
                if (
                    box := paste_cutout(
                        crop, donor if rng.random() < 0.5 else picture.bgr, picture.spread, xyxy, rng
                    )
                ) is not None:
                    xyxy, labels = np.vstack([xyxy, box]), np.append(labels, UNKNOWN)

        # Focus and grain vary, so that neither tells a zoomed animal, or a pasted one, from the rest.
        if rng.random() < 0.3:
            sharpening = rng.uniform(-1, 2)
            crop += sharpening * (crop - cv2.GaussianBlur(crop, (0, 0), rng.uniform(1, 2.5)))
        if rng.random() < 0.25:
            grain = cv2.GaussianBlur(
                rng.standard_normal(crop.shape[:2], np.float32), (0, 0), rng.uniform(0.4, 1.3)
            )
            crop += grain[..., None] * picture.spread * rng.uniform(0, 0.25)
        # Standardise, jitter the colours and turn BGR into RGB, all in one matrix.
        saturation = np.exp(rng.normal(0, 0.25))
        mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.04, (3, 3))
        colour = mixing[::-1] * np.exp(rng.normal(0, 0.2)) / picture.spread
        offset = rng.normal(0, 0.2) + rng.normal(0, 0.06, 3) - colour @ picture.mean
        return cv2.transform(crop, np.column_stack([colour, offset])), xyxy, labels
