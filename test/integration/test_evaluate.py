"""`evaluate` and `outline`, on simulated frames."""

import json

import cv2
import numpy as np
import pytest

from o2exp_ros.sim.labels import write_labelled
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.structures.detections import box_iou
from support.scenes import views

KINDS = ("echinus", "starfish", "scallop", "sponge")


def figures(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_known_and_novel_split(o2exp, tmp_path):
    labels = write_labelled(
        tmp_path / "set", views(KINDS, 12, 0, step_s=5), lambda n: n.replace("sp", "$\\sp$")
    )
    status, output, _ = o2exp("evaluate", labels, "--out", tmp_path / "out")
    (result,) = figures(tmp_path / "out")
    assert status == 0 and "U-Recall" in output
    assert set(result["ap"]) == {"echinus", "starfish"} and result["novel_map"] is None
    assert min(result[key] for key in ("known_map", "unknown_recall", "h_score", "purity")) > 0.6
    assert all(
        cv2.imread(str(tmp_path / "out" / f"{name}.png")).std() > 10 for name in ("energy", "clusters")
    )


def test_a_sequence_of_tasks(o2exp, tmp_path):
    test, lessons = (write_labelled(tmp_path / str(seed), views(KINDS, 4, seed, step_s=8)) for seed in (1, 2))
    (tmp_path / "c.yaml").write_text("learn: {steps: 45, copies: 4}")
    tasks = ["--task", "scallop", "--task", "Sponge", "--teach-from", lessons]
    assert o2exp("evaluate", test, *tasks, "--out", tmp_path / "out", "--config", tmp_path / "c.yaml")[0] == 0
    first, second, third = figures(tmp_path / "out")
    assert [list(task["ap"])[2:] for task in (first, second, third)] == [
        [],
        ["scallop"],
        ["scallop", "sponge"],
    ]
    assert min(second["current_map"], third["current_map"], third["ap"]["scallop"]) > 0.5
    assert second["unknown_recall"] > 0.5 and third["unknown_recall"] is None


@pytest.mark.parametrize("export", ["coco_format_v1", "pascalvoc_format"])
def test_real_exports_can_be_evaluated(o2exp, data, tmp_path, export):
    assert o2exp("evaluate", data / "formats" / export, "--novel", "dog,cat", "--out", tmp_path)[0] == 0
    (result,) = figures(tmp_path)
    assert result["known_map"] is None and 0 < result["unknown_recall"] <= 1


@pytest.mark.usefixtures("data")  # with the real data comes the leave to download the teacher
def test_outline_adds_the_unlabelled_things_and_keeps_the_labels(o2exp, tmp_path):
    shown = views(("starfish", "sponge"), 2, 3, step_s=8)
    path = write_labelled(tmp_path / "set", shown)
    labels = json.loads(path.read_text())
    path.write_text(
        json.dumps(labels | {"annotations": [a for a in labels["annotations"] if a["category_id"]]})
    )
    assert o2exp("outline", path, "--out", tmp_path / "outlined.json")[0] == 0
    sponges = 0
    for view, image in zip(shown, read_dataset(tmp_path / "outlined.json").images, strict=True):
        kinds, names = np.array(view.kinds), np.array(image.names)
        stars, things = view.xyxy[kinds == "starfish"], image.xyxy[names == "unknown"]
        np.testing.assert_allclose(image.xyxy[names == "starfish"], stars, atol=0.11)
        assert box_iou(things, stars).max(initial=0) < 0.5
        sponges += (box_iou(view.xyxy[kinds == "sponge"], things) > 0.5).any(1).sum()
    assert sponges > 0
