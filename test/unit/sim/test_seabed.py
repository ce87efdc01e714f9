import itertools
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.sim.animals import KINDS
from o2exp_ros.sim.sand import sand
from o2exp_ros.sim.scenarios import SCENARIOS
from o2exp_ros.sim.seabed import Seabed
from o2exp_ros.sim.sprite import draw

quick = settings(max_examples=4, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)
times = st.floats(0, 300)
kind_lists = st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4)


def seabed_of(kinds, seed=0):
    seabed = Seabed(seed)
    seabed.kinds = kinds
    return seabed


def crop(view, index):
    left, top, right, bottom = view.xyxy[index].astype(int)
    return view.bgr[top:bottom, left:right]


@quick
@given(seeds, times, st.floats(0, 3))
def test_a_view_depends_on_seed_and_time_but_not_on_earlier_views(seed, t, step):
    watched = Seabed(seed)
    watched.view(t)
    first, second = watched.view(t + step), Seabed(seed).view(t + step)
    assert np.array_equal(first.bgr, second.bgr)
    assert np.array_equal(first.xyxy, second.xyxy)
    assert np.array_equal(first.ids, second.ids)
    assert first.kinds == second.kinds


def test_another_seed_is_another_dive():
    assert not np.array_equal(Seabed(0).view(0).xyxy, Seabed(1).view(0).xyxy)


@quick
@given(seeds, times, st.sampled_from([(640, 360), (360, 640), (1280, 720), (200, 50), (50, 200)]))
def test_boxes_are_inside_the_frame_and_apart(seed, t, size_wh):
    view = Seabed(seed, size_wh).view(t)
    assert view.bgr.shape == (size_wh[1], size_wh[0], 3) and view.bgr.dtype == np.uint8
    assert len(view.xyxy) == len(view.kinds) == len(set(view.ids)) == len(view.visible) > 0
    assert (view.xyxy >= 0).all() and (view.xyxy <= size_wh * 2).all()
    assert (view.xyxy[:, 2:] > view.xyxy[:, :2]).all()
    assert ((view.visible > 0) & (view.visible <= 1)).all()
    at_edge = (view.xyxy[:, 1] == 0) | (view.xyxy[:, 3] == size_wh[1])
    assert at_edge[view.visible < 1].all()
    for a, b in itertools.combinations(view.xyxy, 2):
        assert (np.minimum(a[2:], b[2:]) <= np.maximum(a[:2], b[:2])).any()


@quick
@given(seeds, times)
def test_boxes_follow_their_animals_down_the_picture(seed, t):
    seabed = Seabed(seed)
    before, after = seabed.view(t), seabed.view(t + 1)
    _, rows_before, rows_after = np.intersect1d(before.ids, after.ids, return_indices=True)
    pairs = zip(rows_before, rows_after, strict=True)
    whole = [(i, j) for i, j in pairs if before.visible[i] == after.visible[j] == 1]
    assert whole
    for i, j in whole:
        assert before.kinds[i] == after.kinds[j]
        assert after.xyxy[j, 1] - before.xyxy[i, 1] == pytest.approx(70, abs=1)
        greens = crop(before, i)[..., 1].ravel(), crop(after, j)[..., 1].ravel()
        assert np.corrcoef(*greens)[0, 1] > 0.9


@quick
@given(seeds, times, kind_lists)
def test_every_animal_has_a_box_and_every_box_an_animal(seed, t, kinds):
    view = seabed_of(kinds, seed).view(t)
    animal = np.abs(view.bgr.astype(int) - seabed_of((), seed).view(t).bgr).max(axis=2) > 35
    boxed = np.zeros_like(animal)
    for (left, top, right, bottom), visible in zip(view.xyxy.astype(int), view.visible, strict=True):
        assert visible < 1 or animal[top:bottom, left:right].mean() > 0.15
        boxed[max(top - 4, 0) : bottom + 4, left - 4 : right + 4] = True
    assert not (animal & ~boxed)[4:-4].any()


@quick
@given(seeds, kind_lists, kind_lists)
def test_new_kinds_take_over_within_a_second_of_ground(seed, old, new):
    seabed = seabed_of(old, seed)
    before = seabed.view(2)
    seabed.kinds = new
    assert set(before.kinds) <= set(old)
    assert np.array_equal(seabed.view(2).bgr, before.bgr)
    assert set(seabed.view(2 + 1 + (360 + 100) / 70).kinds) <= set(new)


def test_about_seven_animals_are_in_view_mixed_by_weight():
    seabed = seabed_of(("echinus", "scallop", "sponge", "sponge"))
    views = [seabed.view(t) for t in range(0, 40, 4)]
    assert 6 <= np.mean([len(view.ids) for view in views]) <= 8
    counts = Counter({i: k for view in views for i, k in zip(view.ids, view.kinds, strict=True)}.values())
    assert counts["echinus"] == pytest.approx(counts["scallop"], abs=1)
    assert counts["sponge"] == pytest.approx(2 * counts["scallop"], abs=2)


def test_no_kinds_gives_bare_sand():
    view = seabed_of(()).view(0)
    assert view.xyxy.shape == (0, 4) and view.kinds == ()


def test_ground_left_behind_is_forgotten():
    seabed = Seabed()
    tracemalloc.start()
    try:
        held = []
        for t in range(0, 30, 6):
            seabed.view(t)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] < 1.5 * held[0]


@quick
@given(seeds, st.integers(-(10**7), 100))
def test_sand_strips_join_without_a_seam(seed, top):
    halves = np.vstack([sand(seed, top, (100, 20)), sand(seed, top + 20, (100, 20))])
    assert np.abs(halves - sand(seed, top, (100, 40))).max() < 0.5


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(seeds)
def test_an_animal_fills_its_size_range(kind, seed):
    low, high = {"echinus": (35, 70), "starfish": (45, 80)}.get(kind, (45, 100))
    for diameter in KINDS[kind].diameter_px:
        left, top, right, bottom = draw(kind, diameter, np.random.default_rng(seed)).xyxy
        assert low <= max(right - left, bottom - top) <= high


def test_scenarios_bring_in_the_new_kinds_in_the_papers_order():
    first, second, third, fourth = (set(scenario.kinds) for scenario in SCENARIOS)
    assert first == {"echinus", "scallop", "holothurian"}
    assert second == first | {"starfish"}
    assert third == first | {"sponge"} and SCENARIOS[2].kinds.count("sponge") == 2
    assert fourth == set(KINDS)


def test_bad_arguments_are_refused():
    seabed = Seabed()
    seabed.view(1)
    for t in (0.5, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="time"):
            seabed.view(t)
    with pytest.raises(ValueError, match="kraken"):
        seabed.kinds = ("echinus", "kraken")
    for size_wh in ((0, 0), (20, 640)):
        with pytest.raises(ValueError, match="size"):
            Seabed(size_wh=size_wh)
