"""Bad input gets one line that names it, and leaves everything as it was."""

import json

import numpy as np
import pytest

from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import SHIPPED_MODEL, TRUNK_GRAPH, ModelFile
from o2exp_ros.sim.labels import write_labelled
from support.scenes import views, write_folder


@pytest.fixture
def refused(o2exp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "good", [np.zeros((40, 60, 3), np.uint8)])
    (tmp_path / "empty").touch()
    (tmp_path / "garbage").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "cut").write_bytes(SHIPPED_MODEL.read_bytes()[:100_000])

    def check(culprit, *arguments):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        status, _, error = o2exp(*arguments)
        assert (status, error.count("\n")) == (2, 1)
        assert culprit in error
        assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before

    return check


@pytest.mark.parametrize("bad", ["missing", "empty", "garbage", "cut"])
@pytest.mark.parametrize("command", [["explore"], ["demo"], ["live", "--source"]])
def test_a_dive_does_not_start(refused, command, bad):
    refused(bad, *command, bad, "--mission", "mission")
    refused(bad, *command, "good", "--mission", "mission", "--model", bad)
    refused(bad, *command, "good", "--mission", "mission", "--config", bad)


@pytest.mark.parametrize("bad", ["missing", "empty", "garbage"])
def test_the_other_commands(refused, bad):
    refused(bad, "detect", bad, "--out", "out.json")
    refused(bad, "detect", "good", "--out", "out.json", "--model", bad)
    refused(bad, "detect", "good", "--out", "out.json", "--mission", bad)
    refused(bad, "detect", "good", "--out", f"{bad}/out.json")
    refused(bad, "classes", "--mission", bad)
    refused(bad, "train", bad, "--out", "model")
    refused(bad, "teach", bad, "--mission", "mission")
    refused(bad, "evaluate", bad, "--out", "figures")
    refused(bad, "bench", bad)
    refused(bad, "calibrate", bad, "--model", SHIPPED_MODEL, "--out", "model")
    refused(bad, "calibrate", "good", "--model", bad, "--out", "model")
    refused(bad, "outline", bad, "--out", "out.json")


@pytest.mark.parametrize("command", [["explore"], ["live", "--source"]])
def test_an_engine_that_cannot_be_had_starts_no_mission(refused, tmp_path, command):
    model = ModelFile.read(SHIPPED_MODEL)
    del model.arrays[TRUNK_GRAPH]
    (tmp_path / "float").write_bytes(model.to_bytes())
    (tmp_path / "int8.yaml").write_text("detect: {engine: openvino}")
    refused("not calibrated", *command, "good", "--mission", "m", "--model", "float", "--config", "int8.yaml")


def test_labels_that_cannot_be_taught(refused, tmp_path):
    path = write_labelled(tmp_path / "shots", views(("scallop",), 1, 0))
    labels = json.loads(path.read_text())

    def refuses(culprit, **changes):
        path.write_text(json.dumps(labels | changes))
        refused(culprit, "teach", path, "--mission", "mission")

    box = labels["annotations"][0]
    refuses("outside the image (640x360)", annotations=[box | {"bbox": [900, 500, 80, 80]}])
    refuses("fractions", annotations=[box | {"bbox": [0.1, 0.2, 0.3, 0.2]}])
    refuses("name no class", categories=[{"id": 0, "name": "Unknown"}])
    refuses(
        "too many classes",
        categories=[{"id": n, "name": f"kind {n}"} for n in range(300)],
        annotations=[box | {"category_id": n} for n in range(300)],
    )
    (tmp_path / "shots" / "images" / "frame0.jpg").write_text("not a picture")
    refuses("frame0.jpg")


def test_splits_that_cannot_be_evaluated(refused, tmp_path):
    labels = write_labelled(tmp_path / "set", views(("scallop", "echinus"), 2, 0))
    evaluate = ["evaluate", labels, "--out", "figures"]
    refused("--known scallop: not among the model's", *evaluate, "--known", "scallop")
    refused("--novel crab", *evaluate, "--novel", "crab")
    refused("together", *evaluate, "--task", "scallop")
    refused("classes left", *evaluate, "--task", "scallop", "--task", "scallop", "--teach-from", labels)
    refused("not an empty folder", "evaluate", labels, "--out", "good")


def test_what_exists_is_not_written_over(refused, tmp_path):
    MissionWriter(tmp_path / "mission", None, SampleSettings()).close()
    refused("garbage", "explore", "garbage", "--mission", "mission")
    refused("already a mission", "demo", "--mission", "mission")
    refused("not a mission", "explore", "good", "--mission", "good")
    refused("frame0.jpg", "detect", "good", "--out", "good/frame0.jpg")
    (tmp_path / "mission" / "mission.sqlite").write_text("not a database, " * 99)
    refused("mission.sqlite", "explore", "good", "--mission", "mission")


def test_bad_ros_names_and_urls(refused):
    refused("9lives", "live", "--source", "good", "--namespace", "9lives")
    refused("topic:a b", "live", "--source", "topic:a b")
    refused("udp://", "live", "--source", "udp://127.0.0.1")


def test_an_option_that_is_given_twice_is_refused(refused):
    refused("--mission is given 2 times", "explore", "good", "--mission", "a", "--mission=b")
    refused("--out is given 2 times", "report", "--mission", "a", "--out", "a.html", "--out", "b.html")
