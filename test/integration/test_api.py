"""The Python API, and the commands that find their boxes through it."""

import json
from statistics import mode

import cv2
import numpy as np
import pytest

from o2exp_ros.config.errors import InputError
from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.inference import Detector, TrunkEmbedder
from o2exp_ros.model.model_file import SHIPPED_MODEL
from o2exp_ros.sim.labels import write_labelled
from o2exp_ros.sources.datasets.layout import read_dataset
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.detections import box_iou
from o2exp_ros.training.scoring import Truth, rank
from support.scenes import called, views


def test_a_detector_loads_from_nothing_a_model_or_a_mission_and_answers_in_the_sources_pixels(o2exp, mission):
    (view,) = views(("echinus", "scallop"), 1, 5)
    large, whole = cv2.resize(view.bgr, (1920, 1080)), view.visible == 1
    o2exp("rename", called(mission)["scallop"], "scallop", "--mission", mission)
    for path, other in ((None, "unknown"), (str(SHIPPED_MODEL), "unknown"), (mission, "scallop")):
        found = (detector := Detector.load(path))(large)
        iou = box_iou(3 * view.xyxy[whole], found.xyxy)
        assert iou.max(1).min() > 0.5
        names = [detector.names[label] for label in found.labels[iou.argmax(1)]]
        kinds = np.array(view.kinds)[whole]
        assert {kind: mode(np.array(names)[kinds == kind]) for kind in kinds} == {
            "echinus": "echinus",
            "scallop": other,
        }
    embedders = TrunkEmbedder(detector), TrunkEmbedder(Detector.load()), TrunkEmbedder(detector, turned=True)
    assert embedders[0].id == embedders[1].id != embedders[2].id
    pair = unit(embedders[0](large, found.xyxy)), unit(embedders[1](view.bgr, found.xyxy / 3))
    assert (pair[0] * pair[1]).sum(1).min() > 0.9


@pytest.mark.parametrize(
    "image", [None, np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8)]
)
def test_what_is_no_picture_is_refused(image):
    with pytest.raises(InputError, match="expected a BGR picture"):
        Detector.load()(image)


def test_every_command_obeys_the_mask(o2exp, survey, tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.uint8([[0] * 50 + [255] * 50]))
    (tmp_path / "c.yaml").write_text("sample: {mask: mask.png}")
    labels = write_labelled(tmp_path / "set", views(("echinus",), 4, 5, step_s=9))

    def run(*words):
        assert o2exp(*words, "--config", tmp_path / "c.yaml")[0] == 0

    run("detect", labels.parent / "images", "--min-score", 0, "--out", tmp_path / "found.json")
    run("export", "--mission", survey[0], "--format", "coco", "--out", tmp_path / "kept.json")
    for name in ("found.json", "kept.json"):
        coco = json.loads((tmp_path / name).read_text())
        assert (
            min(box["bbox"][0] + box["bbox"][2] / 2 for box in coco["annotations"])
            > 0.49 * coco["images"][0]["width"]
        )
    run("evaluate", labels, "--out", tmp_path / "figures")
    assert 0.1 < json.loads((tmp_path / "figures/metrics.json").read_text())[0]["known_map"] < 0.8


def test_the_shipped_model_finds_the_fish_of_a_reef_that_it_has_not_seen(data):
    detector = Detector.load()
    images = read_dataset(data / "reef/dive.json", data / "reef/dive").images[::4]
    found = [detector(read_image(image.path), 0) for image in images]
    truths = [Truth(image.xyxy, np.full(len(image.xyxy), 2)) for image in images]
    assert list(detector.names.values()) == ["echinus", "starfish", "fish", "crab", "unknown"]
    assert rank(found, truths, 2).average_precision > 0.15
