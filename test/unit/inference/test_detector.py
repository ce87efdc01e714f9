"""Each backend against plain PyTorch, and what the engine promises on any of them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import DetectSettings, Settings
from o2exp_ros.inference.cuda import half_maps
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.int8.backend import standardised_pixels
from o2exp_ros.inference.plain import as_maps
from o2exp_ros.inference.ranges import spanning
from o2exp_ros.model.eus import EUS
from o2exp_ros.model.model_file import SHIPPED_MODEL, ModelFile, read_whole_model
from o2exp_ros.model.trunk import to_input
from o2exp_ros.model.weights import weight_arrays
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import with_discovered
from o2exp_ros.structures.detections import box_iou
from support.scenes import views, write_folder

SHIPPED = read_whole_model(None)
FLOAT = replace(
    SHIPPED, arrays={name: a for name, a in SHIPPED.arrays.items() if not name.startswith("int8/")}
)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
FAST = ["openvino", pytest.param("cuda", marks=needs_gpu)]
seeds = st.integers(0, 10**6)


def on(engine):
    return Settings(detect=DetectSettings(engine=engine))


def candidates(detector, maps):
    return detector.head.find(maps, 100), detector.backend.find_unknown(maps, 100)


@cache
def engine(name):
    return Detector(SHIPPED, on(name))


@cache
def scenes():
    """Landscape and portrait."""
    landscape = [
        engine("torch").fitted(v.bgr) for v in views(("echinus", "starfish", "scallop"), 4, 5, step_s=5)
    ]
    return landscape + [np.rot90(bgr).copy() for bgr in landscape[:2]]


def on_cpu(features):
    return [level.cpu() for level in as_maps(features)]


def error(maps, exact):
    return max((a - b).std() / b.std() for a, b in zip(on_cpu(maps), on_cpu(exact), strict=True))


def shared_sightings(name, pictures):
    """The share of either engine's clear sightings that the other has too, and how their scores differ."""
    shared, differences = [], []
    for bgr in pictures:
        pair = [each(bgr) for each in (engine(name), engine("torch"))]
        for one, other in (pair, pair[::-1]):
            one = one[one.scores > 0.6]  # noqa: PLW2901
            same = (box_iou(one.xyxy, other.xyxy) > 0.7) & (one.labels[:, None] == other.labels)
            shared += same.any(1).tolist()
            differences += np.abs(one.scores[:, None] - other.scores)[same].tolist()
    assert len(shared) > 30
    return np.mean(shared), np.mean(differences)


def assert_same_candidates(ours, exact):
    """Among 100 regions the weak ones' order is chance, so they are paired by place."""
    iou = box_iou(exact.xyxy, ours.xyxy)
    paired = iou.max(1) > 0.93
    assert paired.mean() > 0.7
    for mine, theirs in zip(ours[1:], exact[1:], strict=True):
        assert np.abs(mine[iou.argmax(1)] - theirs)[paired].mean() < 0.03 * np.abs(theirs).mean() + 0.005


@pytest.mark.parametrize("name", FAST)
def test_an_engine_sees_what_pytorch_sees(name):
    for bgr in scenes():
        assert error(engine(name).backend.maps(bgr), engine("torch").backend.maps(bgr)) < 0.35
    shared, difference = shared_sightings(name, scenes())
    assert shared > 0.9 and difference < 0.04


@pytest.mark.parametrize("name", FAST)
def test_and_so_it_does_on_real_frames(name, data):
    paths = sorted((data / "seabed" / "dive").iterdir())[::25]
    shared, difference = shared_sightings(name, [engine(name).fitted(read_image(path)) for path in paths])
    assert shared > 0.9 and difference < 0.04


@pytest.mark.parametrize("name", FAST)
def test_given_the_same_maps_the_detectors_give_pytorchs_candidates(name):
    for bgr in scenes()[::4]:
        maps = engine(name).backend.maps(bgr)
        for pair in zip(
            candidates(engine(name), maps), candidates(engine("torch"), on_cpu(maps)), strict=True
        ):
            assert_same_candidates(*pair)


def test_eus_and_other_settings_reach_the_int8_graph():
    torch.manual_seed(0)
    eus = EUS(width=SHIPPED.settings.head_width)
    eus.projection.weight.data *= 5
    eus.statistics.running_mean[0], eus.statistics.running_var[:] = 1.5, torch.tensor([0.3, 2])
    arrays = SHIPPED.arrays | weight_arrays(eus, "opensld.eus.")
    model = replace(SHIPPED, arrays=arrays, settings=replace(SHIPPED.settings, eus=True))
    detect = DetectSettings(centerness=0.9)
    ours, exact, plain = (
        Detector(weights, Settings(detect=replace(detect, engine=name))).backend.find_unknown(
            convert(engine("openvino").backend.maps(scenes()[0])), 30
        )
        for weights, name, convert in (
            (model, "openvino", list),
            (model, "torch", on_cpu),
            (SHIPPED, "torch", on_cpu),
        )
    )
    assert_same_candidates(ours, exact)
    assert len(ours.xyxy) == 30 and np.abs(plain.probabilities - exact.probabilities).mean() > 0.03


def test_the_cuda_backends_half_precision_holds_on_a_cpu():
    half, bgr = Detector(SHIPPED, on("torch")), scenes()[0][:160, :224].copy()
    half.backend.half = True
    half.swap(half.prepare(SHIPPED))
    maps = half_maps(half.backend.network.trunk, torch.tensor(bgr))
    assert 0 < error(maps, engine("torch").backend.maps(bgr)) < 0.05
    for ours, exact in zip(candidates(half, maps), candidates(engine("torch"), maps), strict=True):
        assert all(part.dtype == np.float32 for part in ours)
        assert_same_candidates(ours, exact)


@pytest.mark.parametrize("name", FAST)
def test_a_frames_maps_outlive_the_next_frame_and_do_not_depend_on_the_path(name):
    first, second = scenes()[:2]
    maps = engine(name).backend.maps(first)
    engine(name).backend.maps(second)
    assert error(maps, engine(name).backend.one_off_maps(first)) < 0.15


@pytest.mark.parametrize("name", FAST)
def test_the_detectors_three_threads_do_not_disturb_each_other(name):
    live, pictures = Detector(SHIPPED, on(name)), [*scenes(), scenes()[0][:200].copy()] * 3
    with ThreadPoolExecutor(1) as trunk, ThreadPoolExecutor(1) as loader:
        prepared = [loader.submit(live.prepare, SHIPPED) for _ in range(3)]
        together = [candidates(live, maps) for maps in trunk.map(live.backend.maps, pictures)]
    live.swap(prepared[-1].result())
    for bgr, found in zip(pictures, together, strict=True):
        for ours, alone in zip(found, candidates(live, live.backend.maps(bgr)), strict=True):
            assert all(np.allclose(a, b, atol=1e-4) for a, b in zip(ours, alone, strict=True))


@pytest.mark.parametrize("shape", [(1, 576), (576, 3), (576, 576)])
def test_blank_frames_of_any_shape_give_finite_boxes(shape):
    found = engine("openvino")(np.zeros((*shape, 3), np.uint8), 0)
    assert np.isfinite(found.xyxy).all() and (found.scores <= 1).all()


@given(seeds, st.integers(1, 70), st.integers(1, 70))
def test_both_standardise_alike(seed, height, width):
    bgr = np.random.default_rng(seed).integers(0, [256, 40, 3], (height, width, 3), np.uint8)
    assert np.allclose(standardised_pixels(bgr), to_input(bgr, "cpu").permute(0, 2, 3, 1), atol=1e-4)


@given(seeds, st.integers(0, 60))
@settings(max_examples=20)
def test_any_boxes_embed_as_in_pytorch(seed, count):
    rng, maps = np.random.default_rng(seed), engine("openvino").backend.maps(scenes()[seed % 6])
    corners = rng.uniform(-60, 600, (count, 2))
    xyxy = np.hstack([corners, corners + rng.uniform(0, 200, (count, 2))])
    exact = engine("torch").backend.embed(on_cpu(maps), xyxy)
    assert np.allclose(engine("openvino").backend.embed(maps, xyxy), exact, atol=0.01)


@given(st.floats(0, 1), st.floats(0, 1), st.integers(0, 5))
def test_sightings_are_the_confident_part_of_all_detections(class_score, unknown_score, number):
    int8, bgr = engine("openvino"), scenes()[number]
    maps, usual = int8.features(bgr), int8.settings
    int8.settings = Settings(detect=DetectSettings(class_score=class_score, unknown_score=unknown_score))
    quick, slow = int8(maps), int8.confident(int8(maps, 0))
    int8.settings = usual
    assert quick.labels.tolist() == slow.labels.tolist()
    assert np.array_equal(quick.xyxy, slow.xyxy) and np.allclose(quick.scores, slow.scores, atol=1e-5)


@pytest.mark.parametrize("name", [*FAST, "torch"])
def test_a_prepared_update_changes_nothing_until_it_is_swapped_in(name):
    arrays = {key: array for key, array in SHIPPED.arrays.items() if key.startswith(("bsdet.", "exemplars/"))}
    arrays |= {key: arrays[key][[0, 1, 2, 3, 0]] for key in ("bsdet.vectors", "bsdet.negatives")}
    update = ModelFile(arrays, SHIPPED.settings, with_discovered(SHIPPED.classes, 1), SHIPPED.checksum)
    sent = ModelFile.from_bytes(update.without_exemplars().to_bytes(), "sent")
    assert len(sent.to_bytes()) < len(update.to_bytes()) / 3
    live, bgr = Detector(SHIPPED, on(name)), scenes()[0]
    maps = live.backend.maps(bgr)
    before, prepared = candidates(live, maps)[0].scores, live.prepare(sent)
    assert np.array_equal(candidates(live, maps)[0].scores, before)
    live.swap(prepared)
    assert np.allclose(candidates(live, maps)[0].scores, before[:, [0, 1, 2, 3, 0]], atol=1e-5)
    assert live.classes[4].name == "novel_1"


@given(seeds)
def test_spanning_ranges_hold_both(seed):
    one, other = np.sort(np.random.default_rng(seed).normal(size=(2, 3, 3, 2)))
    both = np.concatenate([one, other], -1)
    assert np.array_equal(spanning(one, other), np.stack([both.min(-1), both.max(-1)], -1))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU would be chosen")
def test_the_choice_of_engine(caplog):
    assert "int8" in Detector(SHIPPED).backend.description
    assert not caplog.text
    assert "PyTorch" in Detector(FLOAT).backend.description
    assert "not calibrated" in caplog.text
    for name, cause in (("cuda", "no usable NVIDIA GPU"), ("openvino", "not calibrated")):
        with pytest.raises(InputError, match=cause):
            Detector(FLOAT, on(name))


def offline(home, *arguments):
    """The output of a command in a process that has no opt-outs, and that ends if it touches the network."""
    script = """
import os, sys
sending = ("socket.connect", "socket.getaddrinfo", "socket.sendto")
sys.addaudithook(lambda event, _: event in sending and os._exit(9))
from o2exp_ros.cli.main import main
main()"""
    dropped = ("OPENVINO_TELEMETRY_OPTOUT", "YOLO_OFFLINE", "CI", "XDG_CONFIG_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in dropped} | {
        "HOME": str(home)
    }
    output = subprocess.check_output(
        [sys.executable, "-c", script, *map(str, arguments)], env=environment, text=True
    )
    assert not (home / "intel").exists()  # where OpenVINO keeps its sender's id
    return output


def test_calibrate_adds_to_a_model_and_sends_nothing(tmp_path):
    (tmp_path / "float").write_bytes(FLOAT.to_bytes())
    pictures = write_folder(tmp_path / "pictures", scenes())
    offline(tmp_path, "calibrate", pictures, "--model", tmp_path / "float", "--out", tmp_path / "fast")
    fast = ModelFile.read(tmp_path / "fast")
    assert all(np.array_equal(fast.arrays[name], array) for name, array in FLOAT.arrays.items())
    maps = Detector(fast, on("openvino")).backend.maps(scenes()[0])
    assert error(maps, engine("torch").backend.maps(scenes()[0])) < 0.35


def test_the_second_look_sends_nothing(siglip, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(siglip.parents[1]))
    (tmp_path / "c.yaml").write_text("detect: {engine: torch}")
    dive = write_folder(tmp_path / "dive", scenes()[:2])
    offline(tmp_path, "explore", dive, "--mission", tmp_path / "m", "--config", tmp_path / "c.yaml")


def test_bench_reports_every_detector_and_stage_and_sends_nothing(tmp_path):
    pytest.importorskip("ultralytics")
    output = offline(tmp_path, "bench", "--rounds", 1, "--model", SHIPPED_MODEL)
    rows = {line[:30].strip(): line[30:].split() for line in output.splitlines()}
    detectors = [row for name, row in rows.items() if name.startswith(("o2exp", "YOLO11n", "Two Faster"))]
    frames, median, p99, _, ratio = np.array(detectors, float).T
    assert frames.tolist() == [80, 16, 80, 80, 1] and (p99 >= median).all()
    assert np.allclose(ratio, median / median[0], rtol=0.1)
    assert {"Scaling", "BSDet", "OpenSLD"} < set(rows) and "CPU: " in output
