"""The offline loop, with the shipped model, on simulated footage."""

import json
import tracemalloc

import cv2
import numpy as np
import pytest
import torch

from o2exp_ros.inference.detector import Detector
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import SHIPPED_MODEL, read_whole_model
from support.missions import tracks_by_class
from support.scenes import QUICK, usual_names, views, write_folder

ALL_KINDS = ("echinus", "starfish", "scallop", "holothurian", "sponge")


@pytest.fixture
def explore(o2exp, tmp_path):
    def run(footage, config=QUICK, mission="mission", expected_status=0):
        (tmp_path / "quick.yaml").write_text(config)
        status, output, _ = o2exp(
            "explore", footage, "--mission", tmp_path / mission, "--config", tmp_path / "quick.yaml"
        )
        assert status == expected_status
        with Mission(tmp_path / mission) as opened:
            return opened.newest_model(), output

    return run


def footage(folder, kinds, seed):
    return write_folder(folder, [view.bgr for view in views(kinds, 20, seed, step_s=1.5)])


def test_the_shipped_model_is_small_and_knows_its_four_classes():
    assert SHIPPED_MODEL.stat().st_size <= 45e6
    assert [info.name for info in read_whole_model(None).classes] == ["echinus", "starfish", "fish", "crab"]
    called = usual_names(read_whole_model(None), ALL_KINDS)
    assert called == dict.fromkeys(ALL_KINDS, "unknown") | {"echinus": "echinus", "starfish": "starfish"}


def test_two_dives_add_classes_and_keep_the_earlier_ones(explore, o2exp, tmp_path):
    first_dive = footage(tmp_path / "first", ("echinus", "scallop", "holothurian"), 1)
    first, _ = explore(first_dive)
    called = usual_names(first, ALL_KINDS)
    assert {called["scallop"], called["holothurian"]} == {"novel_1", "novel_2"}
    assert (called["echinus"], called["starfish"], called["sponge"]) == ("echinus", "starfish", "unknown")

    counted = o2exp("classes", "--mission", tmp_path / "mission")
    explore(first_dive)
    assert o2exp("classes", "--mission", tmp_path / "mission") == counted
    second, _ = explore(footage(tmp_path / "second", ("scallop", "sponge"), 2))
    assert second.classes[:-1] == first.classes
    assert usual_names(second, ALL_KINDS) == called | {"sponge": "novel_3"}
    frozen = [name for name in first.arrays if name.startswith(("trunk.", "opensld."))]
    assert all(
        np.array_equal(second.arrays[name], read.arrays[name])
        for read in [read_whole_model(None)]
        for name in frozen
    )

    listed = json.loads(o2exp("classes", "--mission", tmp_path / "mission", "--json")[1])
    assert [(c["origin"], c["count"] > 5) for c in listed[4:]] == [("discovered", True)] * 3


def test_recordings_that_begin_alike_are_each_counted_once(explore, tmp_path):
    def counts_after(recording):
        explore(recording)
        with Mission(tmp_path / "mission") as mission:
            return tracks_by_class(mission)[:2]

    black = np.zeros((360, 640, 3), np.uint8)
    urchins, stars = (
        write_folder(tmp_path / kind, [black, views((kind,), 1, 5)[0].bgr]) for kind in ALL_KINDS[:2]
    )
    first, second = counts_after(urchins), counts_after(stars)
    assert first[0] > 0 and second[1] > first[1]
    assert counts_after(urchins) == counts_after(stars) == second


def test_exploring_is_repeatable(explore, tmp_path):
    dive, config = (
        footage(tmp_path / "dive", ("sponge",), 3),
        "learn: {steps: 4, frames: 3, copies: 3, most_forgetting: 1, least_recall: 0}",
    )
    one, other = (explore(dive, config, mission)[0] for mission in "ab")
    assert len(one.classes) == 5
    assert one.checksum == other.checksum


def test_an_update_that_forgets_is_dropped(explore, tmp_path):
    reckless = "learn: {steps: 10, frames: 3, copies: 3, learning_rate: 0.3, distillation: 0}"
    model, output = explore(footage(tmp_path / "dive", ("sponge",), 3), reckless)
    assert "update dropped: it forgot" in output
    assert model.checksum == read_whole_model(None).checksum


@pytest.mark.parametrize(
    ("loss", "cause", "status"),
    [
        (lambda: torch.tensor(torch.nan), "not finite", 0),
        (lambda: torch.empty(2**60), "allocate", 1),
        (lambda: {}["x"], "'x'", 1),
    ],
)
def test_an_update_that_gives_nan_or_fails_is_dropped(
    explore, tmp_path, monkeypatch, caplog, loss, cause, status
):
    monkeypatch.setattr("o2exp_ros.learning.incremental.ekd_loss", lambda *_: loss())
    model, output = explore(
        footage(tmp_path / "dive", ("sponge",), 3), "learn: {frames: 3, copies: 3}", expected_status=status
    )
    assert ("Traceback" in caplog.text) == bool(status)
    assert "update dropped" in output and cause in output
    with Mission(tmp_path / "mission") as mission:
        assert len(model.classes) == 4 and mission.snapshot().samples.is_waiting.sum() > 20


@pytest.mark.parametrize("scene", ["sand", "water", "noise", "frozen"])
def test_nothing_is_learned_from(explore, tmp_path, scene):
    rng = np.random.default_rng(0)
    pictures = {
        "sand": lambda: [view.bgr for view in views((), 15, 0, step_s=3)],
        "water": lambda: [rng.normal((90, 120, 30), 3, (360, 640, 3)).astype(np.uint8) for _ in range(15)],
        "noise": lambda: [rng.integers(0, 256, (360, 640, 3), np.uint8) for _ in range(15)],
        "frozen": lambda: [views(("scallop",), 1, 0)[0].bgr] * 15,
    }[scene]()
    model, output = explore(write_folder(tmp_path / "dive", pictures), "learn: {period: 10}")
    assert output.count("nothing to learn") == 2  # after ten of the recording's seconds, and at its end
    assert len(model.classes) == 4


def test_detect_reports_in_the_pixels_of_the_source(o2exp, tmp_path):
    (view,) = views(("starfish",), 1, 5)
    folder = write_folder(tmp_path / "sizes", [view.bgr, cv2.resize(view.bgr, (1920, 1080))])
    assert o2exp("detect", folder, "--out", tmp_path / "out.json")[0] == 0
    coco = json.loads((tmp_path / "out.json").read_text())
    assert [(i["file_name"], i["width"]) for i in coco["images"]] == [
        ("frame0.jpg", 640),
        ("frame1.jpg", 1920),
    ]
    truth = view.xyxy[view.visible == 1][0]
    for image, scale in ((1, 1), (2, 3)):
        boxes = np.array(
            [a["bbox"] for a in coco["annotations"] if (a["image_id"], a["category_id"]) == (image, 2)]
        )
        assert (
            np.abs((boxes[:, :2] + boxes[:, 2:] / 2) / scale - (truth[:2] + truth[2:]) / 2).max(1).min() < 8
        )


def test_an_update_that_cannot_be_stored_fails_the_command(o2exp, tmp_path):
    MissionWriter(tmp_path / "m").close()
    (tmp_path / "m/models/0001.safetensors/in the way").mkdir(parents=True)
    (tmp_path / "c.yaml").write_text(
        "learn: {steps: 4, frames: 3, copies: 3, most_forgetting: 1, least_recall: 0}"
    )
    dive = footage(tmp_path / "dive", ("sponge",), 3)
    status, output, _ = o2exp("explore", dive, "--mission", tmp_path / "m", "--config", tmp_path / "c.yaml")
    assert (status, f"update dropped: {tmp_path}/m/models/0001.safetensors: " in output) == (1, True)


def test_detect_holds_no_boxes_in_memory(o2exp, tmp_path):
    peaks, (view,) = [], views(("scallop",), 1, 5)
    for count in (2, 35, 80):  # the first is for the imports, and the second fills the motion's history
        folder = write_folder(tmp_path / str(count), [view.bgr] * count)
        tracemalloc.start()
        monitor = Detector.decode
        with pytest.MonkeyPatch.context() as patch:  # loading the model has its own peak
            patch.setattr(Detector, "decode", lambda *given: (tracemalloc.reset_peak(), monitor(*given))[1])  # noqa: B023
            assert o2exp("detect", folder, "--min-score", 0, "--out", tmp_path / "out.json")[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(json.loads((tmp_path / "out.json").read_text())["annotations"]) > 3000
    assert peaks[2] < peaks[1] + 500_000
