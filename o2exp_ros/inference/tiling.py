"""Finding the animals that are too small to see once a large still has been scaled to the detector's size."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from o2exp_ros.structures.detections import Detections, box_area, box_intersection
from o2exp_ros.structures.frame import fit, size_of

_FINEST = 0.8  # of the still's size, about as base training saw its images
_LEAST_GAIN = 1.75  # in scale over the whole picture, for tiles to be worth their time
_STEP = 4  # in scale, between levels
_OVERLAP = 0.22  # of a tile
_SMALL = 40  # pixels of the next coarser level, which sees a longer box better
_EDGE = 2  # pixels
_INSIDE, _PART = 0.8, 0.25  # of a part's area, and of its animal's


def level_sides(long_side: int, tile: int) -> list[int]:
    """The longer side of the still at each level that is tiled, coarsest first."""
    sides, side = list[int](), _FINEST * long_side
    while side >= _LEAST_GAIN * tile:
        sides.insert(0, round(side))
        side /= _STEP
    return sides


def tile_windows(size_wh: tuple[int, int], tile: int) -> Iterator[tuple[int, int, int, int]]:
    """Overlapping windows of one size that cover the picture."""
    xs, ys = (
        np.linspace(0, spare, 1 + math.ceil(spare / (tile * (1 - _OVERLAP))), dtype=int).tolist()
        for spare in (max(side - tile, 0) for side in size_wh)
    )
    return ((x, y, min(x + tile, size_wh[0]), min(y + tile, size_wh[1])) for y in ys for x in xs)


def _level(bgr: np.ndarray, tile: int, find: Callable[[np.ndarray], Detections]) -> Detections:
    """The boxes that no tile's edge cuts; another tile or a coarser level shows the others whole."""
    parts, size_wh = [], size_of(bgr)
    for x0, y0, x1, y1 in tile_windows(size_wh, tile):
        found, window = find(bgr[y0:y1, x0:x1]), np.array([x0, y0, x1, y1], np.float32)
        xyxy = found.xyxy + np.tile(window[:2], 2)
        is_cut = (np.abs(xyxy - window) <= _EDGE) & (window != (0, 0, *size_wh))
        parts.append(Detections.untracked(xyxy, found.scores, found.labels)[~is_cut.any(1)])
    return Detections.joined(parts)


def small_boxes(bgr: np.ndarray, tile: int, find: Callable[[np.ndarray], Detections]) -> list[Detections]:
    """For each level, what `find` gives in its tiles, in the still's pixels and with duplicates."""
    levels, coarser = [], tile
    for side in level_sides(max(size_of(bgr)), tile):
        found = _level(scaled := fit(bgr, side), tile, find)
        is_small = np.sqrt(box_area(found.xyxy)) < _SMALL * side / coarser
        levels.append(found[is_small].rescaled(size_of(scaled), size_of(bgr)))
        coarser = side
    return levels


def without_parts(small: Detections, sure: Detections) -> Detections:
    """A tile shows a large animal's fin or arm as an animal of the same class."""
    area = box_area(small.xyxy)[:, None]
    is_part = (box_intersection(small.xyxy, sure.xyxy) > _INSIDE * area) & (
        area < _PART * box_area(sure.xyxy)
    )
    return small[~(is_part & (small.labels[:, None] == sure.labels)).any(1)]
