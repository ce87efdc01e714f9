import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.tiling import level_sides, tile_windows, without_parts
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.detections import Detections, box_iou
from o2exp_ros.structures.frame import fit
from support.scenes import views

sides = st.integers(1, 5000)


@given(sides, sides, st.floats(0, 1), st.floats(0, 1))
def test_some_tile_shows_any_small_box_whole(width, height, x, y):
    size = np.minimum([width, height], 120)
    low = np.floor([x, y] * ([width, height] - size))
    windows = np.array(list(tile_windows((width, height), 576)))
    assert ((windows[:, :2] <= low) & (windows[:, 2:] >= low + size)).all(1).any()
    assert (windows[:, 2:] - windows[:, :2] == np.minimum([width, height], 576)).all()


@given(st.integers(1, 50_000))
def test_no_scale_lies_far_from_every_level(side):
    levels = np.array([576, *level_sides(side, 576)])
    assert (levels[1:] / levels[:-1] < 7.01).all() and levels[-1] > side / 2.2
    assert side > 1200 or len(levels) == 1


def test_a_part_of_a_large_animal_is_dropped_but_not_another_animal_on_it():
    small = Detections.labelled(
        np.float32([[10, 10, 20, 20]] * 2 + [[200, 10, 210, 20]]), np.array([0, 1, 0])
    )
    kept = without_parts(small, Detections.labelled(np.float32([[0, 0, 100, 100]]), 0))
    assert (kept.labels.tolist(), kept.xyxy[:, 0].tolist()) == ([1, 0], [10, 200])


def mosaic(side, tiles):
    """A picture of tiles x tiles simulated views, and its whole urchins."""
    shown, scale = views(("echinus",), tiles**2, 3, step_s=5), side / 640
    pictures = [fit(view.bgr, side) for view in shown]
    bgr = np.vstack([np.hstack(pictures[row : row + tiles]) for row in range(0, tiles**2, tiles)])
    places = [
        np.tile(divmod(n, tiles)[::-1], 2) * np.tile(pictures[0].shape[1::-1], 2) for n in range(tiles**2)
    ]
    return bgr, np.vstack(
        [v.xyxy[v.visible > 0.95] * scale + at for v, at in zip(shown, places, strict=True)]
    )


def test_tiles_find_each_small_animal_once():
    bgr, truth = mosaic(320, 8)
    whole, tiled = (
        found[found.labels == 0] for found in (Detector.load()(bgr, tiled=t) for t in (False, True))
    )
    boxes_on = (box_iou(truth, tiled.xyxy) > 0.4).sum(1)
    assert (boxes_on == 1).mean() > 0.95 and boxes_on.max() == 1 and len(whole) < len(tiled)


def test_a_crowd_loses_none_to_the_number_of_proposals():
    (view,) = views(("echinus",), 1, 5)
    x0, y0, x1, y1 = view.xyxy[view.visible == 1][0].astype(int)
    half = round(0.8 * max(x1 - x0, y1 - y0))
    around = np.pad(view.bgr, [(half, half), (half, half), (0, 0)], "edge")[
        (y0 + y1) // 2 :, (x0 + x1) // 2 :
    ]
    found = Detector.load()(np.tile(fit(around[: 2 * half, : 2 * half], 44), (13, 13, 1)))
    assert (found.labels == 0).sum() == pytest.approx(169, abs=3)


def test_detect_tiles_a_real_mosaic(o2exp, data, tmp_path):
    assert len(Detector.load()(read_image(path := data / "ordinary" / "mosaic.jpg"))) < 60
    assert int(o2exp("detect", path, "--out", tmp_path / "out.json")[1].split()[0]) >= 120
