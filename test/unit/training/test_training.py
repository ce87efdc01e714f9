import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.config.reading import overridden
from o2exp_ros.config.settings import LearnSettings, ModelSettings, Settings
from o2exp_ros.learning.alteration import altered
from o2exp_ros.learning.incremental import Learner
from o2exp_ros.mission.reader import Mission
from o2exp_ros.model.model_file import SHIPPED_MODEL, TRUNK_GRAPH, ModelFile
from o2exp_ros.model.network import Network
from o2exp_ros.model.trunk import Trunk
from o2exp_ros.sim.labels import write_labelled
from o2exp_ros.structures.classes import IGNORED, UNKNOWN
from o2exp_ros.structures.dataset import Dataset, LabelledImage
from o2exp_ros.training.base import trunk_drift
from o2exp_ros.training.checkpoint import Checkpoint
from o2exp_ros.training.crops import Crops, subject_odds
from o2exp_ros.training.cutouts import paste_cutout
from o2exp_ros.training.exemplars import exemplar_arrays, herd, read_exemplars
from o2exp_ros.training.patches import LabelledMaps
from o2exp_ros.training.warping import warp_boxes
from support import ROOT
from support.scenes import views

TINY = """
model: {backbone: test_efficientnet, input_size: 160, neck_width: 8, head_width: 16}
train: {steps: 6, batch_size: 2, crop_size: 96, pretrained: no, checkpoint_steps: 2, exemplars_per_class: 2}
"""
seeds = st.integers(0, 10**6)


@pytest.fixture
def train(o2exp, tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY)
    return lambda dataset, out, *more: o2exp(
        "train", dataset, "--out", out, "--config", tmp_path / "tiny.yaml", "--no-int8", *more
    )


@pytest.fixture
def coco(tmp_path):
    return write_labelled(tmp_path, views(("echinus", "starfish"), 4, seed=0, step_s=5))


def test_an_interrupted_training_resumes_to_the_same_model(train, coco, tmp_path, monkeypatch):
    assert train(coco, tmp_path / "whole")[0] == 0
    save, saved = Checkpoint.save, []

    def save_and_interrupt_once(self, network, optimiser, step):
        save(self, network, optimiser, step)
        saved.append(step)
        if len(saved) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt_once)
    assert train(coco, tmp_path / "resumed")[0] != 0
    assert "other data or settings" in train(coco, tmp_path / "resumed", "--known", "echinus")[2]
    assert "other data or settings" in train(coco, tmp_path / "resumed", "--weights", "2")[2]
    assert train(coco, tmp_path / "resumed")[0] == 0
    assert saved == [2, 4, 6]
    whole, resumed = (ModelFile.read(tmp_path / name).arrays for name in ("whole", "resumed"))
    for name in (name for name in whole if name.startswith("bsdet.")):
        np.testing.assert_allclose(
            resumed[name], whole[name], atol=2e-3 * torch.cuda.is_available(), err_msg=name
        )
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_class_that_the_data_lacks_is_named(train, coco, tmp_path):
    status, _, error = train(coco, tmp_path / "model", "--known", "echinus,starfsh")
    assert status == 2
    assert "cannot learn starfsh; it has boxes of echinus, starfish" in error


@pytest.mark.parametrize("export", ["coco_format_v1", "pascalvoc_format", "yolo_format"])
def test_real_exports_train_a_model_that_detects(o2exp, train, data, tmp_path, export):
    assert train(data / "formats" / export, tmp_path / "model", "--known", "dog, cat")[0] == 0
    image, out = data / "formats" / "images" / "2007_000027.jpg", tmp_path / "found.json"
    assert o2exp("detect", image, "--model", tmp_path / "model", "--min-score", 0, "--out", out)[0] == 0
    assert [c["name"] for c in json.loads(out.read_text())["categories"]] == ["dog", "cat", "unknown"]


@pytest.mark.parametrize(("large_share", "batch_size", "side"), [(0, 60, 256), (1, 184, 448)])
def test_boxes_stay_on_their_objects_in_every_crop(tmp_path, large_share, batch_size, side):
    picture = np.zeros((360, 640, 3), np.uint8)
    picture[100:160, 300:420] = 255
    cv2.imwrite(str(tmp_path / "a.png"), picture)
    dataset = Dataset(
        (LabelledImage(tmp_path / "a.png", np.float32([[300, 100, 420, 160]]), ("a",)),), ("a",)
    )
    plain = {"train.cutout_share": 0, "train.caption_share": 0}
    sizes = {"train.large_share": large_share, "train.batch_size": batch_size}
    pixels, targets = Crops(dataset, ["a"], overridden(Settings(), plain | sizes)).batch(0)
    assert pixels.shape == (60, 3, side, side)
    shown = targets.labels[:, 0] == 0
    assert shown.sum() > 40
    for grey, box in zip(pixels[shown].mean(1), targets.xyxy[shown, 0], strict=True):
        inside = grey[int(box[1]) : int(box[3]), int(box[0]) : int(box[2])].median()
        y, x = (grey > (inside + grey.quantile(0.05)) / 2).nonzero().T
        assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(box.tolist(), abs=2)


@given(seeds, st.integers(1, 300), st.integers(1, 300))
def test_a_cutout_stays_in_the_picture_and_off_labelled_objects(seed, height, width):
    rng = np.random.default_rng(seed)
    donor = rng.integers(0, 255, (height, width, 3), np.uint8)
    crop, taken = donor.astype(np.float32), np.array([[40, 40, 60, 60]])
    box = paste_cutout(crop, donor, np.float32([30, 30, 30]), taken, rng)
    if box is None:
        assert (crop == donor).all()
    else:
        assert 0 <= box[0] < box[2] <= width
        assert 0 <= box[1] < box[3] <= height
        assert not (box[:2] < 45).all() or not (box[2:] > 56).all()
        assert 0 <= crop.min() <= crop.max() <= 255


def test_each_label_of_each_folder_has_its_share_of_the_subjects():
    counts = np.array([[1, 0]] * 300 + [[9, 4]] * 300 + [[1, 0]] * 900 + [[0, 1]] * 30)
    folders = [Path("a")] * 600 + [Path("b")] * 930
    odds = subject_odds(counts, folders, {Path("a"): 2})
    assert np.allclose([odds[:600].sum(0), odds[600:].sum(0)], np.array([[2, 2], [1, 0.1]]) / 5.1)
    assert odds[300, 0] == pytest.approx(3 * odds[0, 0])


@pytest.mark.parametrize("weights", ["1,1", "0", "nan", "much", ""])
def test_bad_weights_are_refused(train, coco, tmp_path, weights):
    status, _, error = train(coco, tmp_path / "model", "--weights", weights)
    assert status == 2 and "one number for each data set" in error


def test_ignored_boxes_are_no_class_and_no_unknown_object(train, tmp_path):
    shown = views(("echinus", "starfish"), 4, seed=0, step_s=5)
    labels = write_labelled(tmp_path, shown, lambda kind: kind.replace("starfish", "ignored"))
    assert train(labels, tmp_path / "model")[0] == 0
    model = ModelFile.read(tmp_path / "model")
    assert [info.name for info in model.classes] == ["echinus"]
    assert f"exemplars/{UNKNOWN}/xyxy" not in model.arrays


def test_a_caption_changes_the_crop_and_adds_no_box(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((360, 640, 3), 60, np.uint8))
    image = LabelledImage(tmp_path / "a.png", np.float32([[300, 100, 420, 160]]), ("a",))
    settings = overridden(Settings(), {"train.cutout_share": 0, "train.caption_share": 1})
    pixels, targets = Crops(Dataset((image,), ("a",)), ["a"], settings).batch(0)
    assert pixels.std((2, 3)).median() > 0.5
    assert targets.is_object.sum(1).max() == 1


def test_the_trunks_drift_is_nil_at_first_and_teaches_only_the_trained_trunk():
    torch.manual_seed(0)
    original, other = (Trunk(backbone="test_resnet") for _ in range(2))
    pixels = torch.randn(4, 3, 64, 64)
    assert trunk_drift(original(pixels), original, pixels) < 1e-6
    drift = trunk_drift(other(pixels), original, pixels)
    drift.backward()
    assert drift > 0.1
    assert next(other.parameters()).grad.any() and next(original.parameters()).grad is None


def test_herding_by_hand():
    assert herd(np.array([[0.0], [4], [5], [11]]), 3) == [2, 1, 3]


@given(seeds, st.integers(1, 30), st.integers(1, 40))
def test_a_shorter_herd_is_the_start_of_a_longer_one(seed, rows, count):
    features = np.random.default_rng(seed).normal(size=(rows, 4))
    assert sorted(herd(features, 99)) == list(range(rows))
    assert herd(features, count) == herd(features, 99)[:count]


def random_frame(channels, label):
    maps = [torch.randn(1, c, 256 // s, 320 // s) for c, s in zip(channels, (8, 16, 32), strict=True)]
    return LabelledMaps(
        maps, np.array([[200.0, 130, 250, 190], [100, 100, 135, 140]]), np.array([label, UNKNOWN])
    )


def test_exemplars_come_back_from_the_model_and_every_fourth_is_held_out():
    torch.manual_seed(0)
    frames = [random_frame((3, 4, 5), 0) for _ in range(5)]
    patches = [frame.patch_on(0) for frame in frames]
    rehearsed, held_out = read_exemplars(exemplar_arrays(0, patches))
    assert (len(rehearsed), len(held_out)) == (4, 1)
    assert (held_out[0].xyxy[0].tolist(), held_out[0].labels.tolist()) == ([72, 66, 122, 126], [0, IGNORED])
    torch.testing.assert_close(held_out[0].maps[1], frames[3].maps[1][..., 4:16, 8:20], atol=0.02, rtol=0)


def test_gradient_rescaling_scales_the_change_of_the_neck_itself():
    def change(rpn_gradient, head_gradient):
        torch.manual_seed(0)
        network = Network(
            settings=ModelSettings(backbone="test_resnet", neck_width=8, head_width=16), classes=1
        ).eval()
        old, new = random_frame(network.trunk.channels, 0), random_frame(network.trunk.channels, 1)
        settings = LearnSettings(
            rpn_gradient=rpn_gradient, head_gradient=head_gradient, neck_learning_rate=1.0
        )
        learner = Learner(
            [network.bsdet],
            [old.patch_on(0)],
            [1],
            settings,
            np.random.default_rng(0),
            overrule=True,
            adapted=[],
        )
        learner.add_classes([new])
        learner.train([new], [0])
        assert not torch.equal(learner.student.localiser.weight, network.bsdet.localiser.weight)
        pairs = zip(learner.student.neck.parameters(), network.bsdet.neck.parameters(), strict=True)
        return sum((after - before).abs().sum().item() for after, before in pairs)

    assert change(0, 0) == 0
    assert change(0, 0.01) / change(0, 1) == pytest.approx(0.01, rel=0.05)
    assert change(0.01, 0) / change(1, 0) == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("option", ["model.eus: yes", "train.pls_dynamic: yes"])
def test_each_idea_of_deus_changes_what_opensld_learns(o2exp, train, coco, tmp_path, option):
    assert train(coco, tmp_path / "plain")[0] == 0
    (tmp_path / "tiny.yaml").write_text(TINY + option)
    assert train(coco, tmp_path / "deus")[0] == 0
    plain, deus = (ModelFile.read(tmp_path / name).arrays for name in ("plain", "deus"))
    assert not np.array_equal(plain["opensld.classifier.bias"], deus["opensld.classifier.bias"])
    assert (
        o2exp("detect", tmp_path / "images", "--model", tmp_path / "deus", "--out", tmp_path / "o.json")[0]
        == 0
    )


def test_the_papers_recipe_trains_and_learns_at_small_size(o2exp, coco, tmp_path):
    recipe = yaml.safe_load((ROOT / "config" / "paper.yaml").read_bytes())
    recipe["model"]["input_size"] = 128
    recipe["train"] |= {
        "steps": 2,
        "batch_size": 2,
        "crop_size": 96,
        "pretrained": False,
        "exemplars_per_class": 2,
    }
    recipe["train"] |= {
        "learning_rate": 0.01,
        "trunk_learning_rate": 0.01,
    }  # the printed 0.005 x the batch size
    recipe["learn"] |= {"steps": 2, "copies": 1, "most_forgetting": 1, "least_recall": 0}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(recipe))
    config, model, mission = ["--config", tmp_path / "small.yaml"], tmp_path / "model", tmp_path / "mission"
    assert o2exp("train", coco, "--known", "echinus", "--out", model, *config)[0] == 0
    assert o2exp("teach", coco, "--model", model, "--mission", mission, *config)[0] == 0
    assert (
        o2exp("detect", tmp_path / "images", "--mission", mission, "--out", tmp_path / "o.json", *config)[0]
        == 0
    )
    with Mission(mission) as opened:
        base, taught = opened.model(0).arrays, opened.newest_model().arrays
    last = "trunk.backbone.layer4.2.bn3.weight"
    assert base[last].shape == (2048,)
    assert not np.array_equal(base[last], base[f"bsdet.{last}"])
    assert not np.array_equal(taught[f"bsdet.{last}"], base[f"bsdet.{last}"])
    assert np.array_equal(taught[last], base[last])


@given(seeds)
def test_boxes_stay_on_their_objects_in_an_altered_copy(seed):
    picture, box = np.zeros((90, 160, 3), np.uint8), np.array([[20.0, 30, 70, 60]])
    picture[30:60, 20:70] = 255
    copy, alteration = altered(picture, box, np.random.default_rng(seed))
    left, top, right, bottom = warp_boxes(box, alteration.view)[0].round().astype(int)
    assert 0 <= left < right <= copy.shape[1] and 0 <= top < bottom <= copy.shape[0]
    assert np.percentile(copy[top:bottom, left:right], 25) > np.median(copy) + 30


def test_a_model_is_adapted_on_two_data_sets_with_its_trunk_frozen(train, coco, tmp_path):
    assert train(coco, tmp_path / "first", "--known", "starfish")[0] == 0
    more = write_labelled(tmp_path / "more", views(("starfish",), 1, seed=1))
    (tmp_path / "tiny.yaml").write_text(TINY + "train.trunk_learning_rate: 0")
    status, output, _ = train(coco, tmp_path / "second", more, "--start-from", tmp_path / "first")
    first, second = (ModelFile.read(tmp_path / name) for name in ("first", "second"))
    assert (status, output.split(";")[0], second.classes) == (0, "5 images", first.classes)
    changed = {
        name.split(".")[0]
        for name, array in first.arrays.items()
        if not np.array_equal(array, second.arrays[name])
    }
    assert {"bsdet", "opensld"} <= changed and "trunk" not in changed


def test_training_calibrates_anew_or_says_why_not(train, coco, tmp_path, monkeypatch):
    four = write_labelled(tmp_path / "four", views(("echinus", "starfish", "scallop", "sponge"), 4, seed=1))
    four.write_text(four.read_text().replace("scallop", "fish").replace("sponge", "crab"))
    (tmp_path / "tiny.yaml").write_text(TINY + "train.trunk_learning_rate: 0")
    assert train(four, tmp_path / "adapted", "--start-from", SHIPPED_MODEL, "--int8")[0] == 0
    shipped, adapted = (ModelFile.read(path).arrays for path in (SHIPPED_MODEL, tmp_path / "adapted"))
    assert not np.array_equal(shipped[TRUNK_GRAPH], adapted[TRUNK_GRAPH])

    monkeypatch.setattr("o2exp_ros.inference.int8.calibration._LARGEST_ERROR", 0)
    status, output, _ = train(coco, tmp_path / "unsuited", "--int8")
    assert status == 0 and "stays in floating point" in output and "changes the maps" in output
    assert TRUNK_GRAPH not in ModelFile.read(tmp_path / "unsuited").arrays
