"""Augmented crops of a data set, for base training."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from o2exp_ros.config.settings import Settings
from o2exp_ros.model.geometry import colour_statistics, padded_length
from o2exp_ros.model.targets import Targets
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import IGNORED, UNKNOWN
from o2exp_ros.structures.dataset import Dataset
from o2exp_ros.structures.frame import fit
from o2exp_ros.training.cutouts import paste_cutout, write_caption
from o2exp_ros.training.naming import IGNORED_NAME
from o2exp_ros.training.warping import warp, warp_boxes

_CACHED_IMAGES = 1500
_ANYWHERE = 0.08
_VIVID = 0.4  # of the pasted shapes
_RESIZED = 0.5  # share of crops zoomed to show an object at a chosen size
_OBJECT_SIDES = (26, 190)
_LARGE_SIDE = 1.75  # of a large crop, relative to the usual one
_LARGE_OBJECT_SIDES = (110, 480)
_ENOUGH_IMAGES = 300  # of one label from one folder; a subject with fewer is drawn less often


@dataclass(frozen=True)
class Picture:
    """A labelled image, scaled for training."""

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


def subject_odds(counts: np.ndarray, folders: Sequence[Path], weights: Mapping[Path, float]) -> np.ndarray:
    """The chance (images, labels) of being a crop's subject, from counts of boxes and the images' folders.

    Each label of each folder has a share of the folder's weight, by default 1.
    An image is drawn more often for holding many.
    """
    odds = np.sqrt(counts)
    for folder in set(folders):
        own = np.array([each == folder for each in folders])
        shares = weights.get(folder, 1) * np.minimum((counts[own] > 0).sum(0), _ENOUGH_IMAGES)
        odds[own] *= shares / np.maximum(odds[own].sum(0), 1)
    return odds / odds.sum()


class Crops:
    """Classes outside `known` are examples of unknown objects."""

    def __init__(
        self,
        dataset: Dataset,
        known: Sequence[str],
        settings: Settings,
        weights: Mapping[Path, float] | None = None,
    ) -> None:
        self.images = dataset.images
        self.settings = settings
        self.size = padded_length(settings.train.crop_size)
        index = {IGNORED_NAME: IGNORED} | {name: n for n, name in enumerate(known)}
        self.labels = [
            np.array([index.get(n, UNKNOWN) for n in image.names], np.int64) for image in self.images
        ]
        self.picture = lru_cache(_CACHED_IMAGES)(self._read)
        self._subjects = np.setdiff1d(np.concatenate(self.labels), [IGNORED])
        counts = np.array([(labels[:, None] == self._subjects).sum(0) for labels in self.labels])
        self._odds = subject_odds(counts, [image.path.parent for image in self.images], weights or {})

    def _read(self, index: int) -> Picture:
        original = read_image(self.images[index].path)
        bgr = fit(original, round(self.settings.model.input_size * self.settings.train.image_scale))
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
        train = self.settings.train
        rng, size, count = np.random.default_rng([train.seed, step]), self.size, train.batch_size
        if rng.random() < train.large_share:  # as many pixels, in fewer crops
            size, count = padded_length(round(size * _LARGE_SIDE)), max(2, round(count / _LARGE_SIDE**2))
        crops = [self._crop(*self._draw(rng), self._draw(rng)[0].bgr, size, rng) for _ in range(count)]
        pixels, xyxy, labels = zip(*crops, strict=True)
        targets = Targets.padded([torch.from_numpy(b) for b in xyxy], [torch.from_numpy(n) for n in labels])
        return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2), targets

    def _draw(self, rng: np.random.Generator) -> tuple[Picture, np.ndarray | None]:
        """A picture and the box of the crop's subject; now and then any picture, and no subject."""
        if rng.random() < _ANYWHERE:
            return self.picture(int(rng.integers(len(self.images)))), None
        index, which = divmod(int(rng.choice(self._odds.size, p=self._odds.ravel())), len(self._subjects))
        picture = self.picture(index)
        return picture, rng.choice(picture.xyxy[picture.labels == self._subjects[which]])

    def _view(
        self, picture: Picture, box: np.ndarray | None, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The affine map (2, 3) to a crop: zoomed, stretched, mirrored, and near the box."""
        zoom = np.exp(rng.triangular(np.log(0.6), 0, np.log(1.7)))
        size_wh = np.array(picture.bgr.shape[1::-1])
        centre = rng.uniform(0, size_wh)
        if box is not None:
            side = max((box[2:] - box[:2]).max(), 1)
            if rng.random() < _RESIZED:
                sides = _OBJECT_SIDES if size == self.size else _LARGE_OBJECT_SIDES
                zoom = min(np.exp(rng.uniform(*np.log(sides))) / side, 3.5)
            zoom = max(min(zoom, 0.9 * size / side), 0.4)
            centre = (box[:2] + box[2:]) / 2 + rng.uniform(-0.33, 0.33, 2) * size / zoom
        scale = zoom * np.exp(rng.normal(0, 0.12) * np.array([1, -1]))
        reach = np.minimum(size / scale, size_wh) / 2
        centre = centre.clip(reach, size_wh - reach)
        linear = np.diag(scale * np.where(rng.random(2) < (0.5, 0.15), -1, 1))
        if rng.random() < 0.15:
            linear = linear[::-1]
        return np.column_stack([linear, size / 2 - linear @ centre])

    def _crop(
        self,
        picture: Picture,
        subject: np.ndarray | None,
        donor: np.ndarray,
        size: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        view = self._view(picture, subject, size, rng)
        crop = warp(picture.bgr, view, (size, size), picture.mean)
        if rng.random() < self.settings.train.caption_share:
            write_caption(crop, rng)
        crop = crop.astype(np.float32)
        xyxy, labels = crop_boxes(warp_boxes(picture.xyxy, view), picture.labels, size)

        if rng.random() < self.settings.train.cutout_share:
            for _ in range(rng.integers(1, 6)):
                texture = donor if rng.random() < 0.5 else picture.bgr
                vivid = rng.random() < _VIVID
                if (box := paste_cutout(crop, texture, picture.spread, xyxy, rng, vivid=vivid)) is not None:
                    xyxy, labels = np.vstack([xyxy, box]), np.append(labels, UNKNOWN)

        if rng.random() < 0.3:  # haze that thickens across the crop, as it does with distance
            corners = rng.uniform(0.25, 1.2, (2, 2)).astype(np.float32)
            clarity = cv2.resize(corners, (size, size))[..., None]
            water = picture.mean + picture.spread * np.float32(rng.normal(0, 0.7))
            crop = water + (crop - water) * clarity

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
