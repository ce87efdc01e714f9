"""`teach`, with the shipped model, on simulated frames."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.mission.pictures import best_pictures, labelled_frames
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sim.labels import write_labelled
from o2exp_ros.sources.datasets.layout import read_dataset
from o2exp_ros.structures.classes import UNKNOWN, ClassInfo, label_of, with_taught
from support.scenes import usual_names, views, write_folder

BRIEF = "learn: {steps: 4, copies: 1, most_forgetting: 1, least_recall: 0}"
NAMES = {"scallop": "ホタテ $x$", "echinus": "Echinus"}


@pytest.fixture
def run(o2exp, tmp_path):
    def command(name, source, config):
        (tmp_path / "c.yaml").write_text(config)
        return o2exp(name, source, "--mission", tmp_path / "mission", "--config", tmp_path / "c.yaml")

    return command


def state(tmp_path):
    with Mission(tmp_path / "mission") as mission:
        return mission.newest_model(), mission.snapshot().samples.labels.tolist()


def test_a_taught_class_is_detected_and_is_not_discovered_again(run, o2exp, tmp_path):
    labels = write_labelled(tmp_path / "shots", views(tuple(NAMES), 3, 1, step_s=8), NAMES.get)
    assert run("teach", labels, "learn: {steps: 90, copies: 12}")[0] == 0
    called = usual_names(state(tmp_path)[0], ("echinus", "starfish", "scallop", "sponge"))
    assert called == {
        "echinus": "echinus",
        "starfish": "starfish",
        "scallop": NAMES["scallop"],
        "sponge": "unknown",
    }

    dive = write_folder(tmp_path / "dive", [view.bgr for view in views(("scallop",), 20, 2, step_s=1.5)])
    assert run("explore", dive, BRIEF)[0] == 0
    listed = json.loads(o2exp("classes", "--mission", tmp_path / "mission", "--json")[1])
    assert [(c["name"], c["origin"], c["count"] > 5) for c in listed[4:]] == [
        (NAMES["scallop"], "taught", True)
    ]


def test_teaching_again_keeps_ids_and_replaces_a_frames_labels(run, tmp_path):
    shown = views(("sponge",), 2, 1, step_s=8)
    assert run("teach", write_labelled(tmp_path / "first", shown), BRIEF)[0] == 0
    first, labels = state(tmp_path)
    assert run("teach", write_labelled(tmp_path / "same", shown, str.upper), BRIEF)[0] == 0
    assert (state(tmp_path)[0].classes, state(tmp_path)[1]) == (first.classes, labels)

    more = write_labelled(tmp_path / "more", views(("sponge", "scallop"), 2, 2, step_s=8))
    assert run("teach", more, BRIEF)[0] == 0
    model, later = state(tmp_path)
    assert model.classes == (*first.classes, ClassInfo(5, "scallop", "taught"))
    assert later.count(4) > labels.count(4) > 0


def test_base_classes_alone_can_be_taught_and_are_exported_as_taught(run, o2exp, tmp_path):
    status, output, _ = run("teach", write_labelled(tmp_path / "s", views(("starfish",), 1, 1)), BRIEF)
    assert (status, len(state(tmp_path)[0].classes)) == (0, 4)
    assert "model 1 learned starfish" in output
    with Mission(tmp_path / "mission") as mission:
        ((_, _, boxes),) = labelled_frames(mission)
        assert boxes.labels.tolist() == [1] * len(views(("starfish",), 1, 1)[0].xyxy)
        assert {picture.evidence for picture in best_pictures(mission, 6)[1]} == {"taught"}
    (tmp_path / "c.yaml").write_text("detect: {class_score: 1}")  # so that the model labels nothing
    options = ("--mission", tmp_path / "mission", "--config", tmp_path / "c.yaml", "--out", tmp_path / "set")
    assert o2exp("export", "--format", "yolo", *options)[0] == 0
    assert read_dataset(tmp_path / "set").images[0].names == ("starfish",) * len(boxes)


def test_a_lesson_that_forgets_changes_nothing(run, tmp_path):
    labels = write_labelled(tmp_path / "shots", views(("sponge",), 1, 1))
    status, _, error = run(
        "teach", labels, "learn: {steps: 10, copies: 1, learning_rate: 0.3, distillation: 0}"
    )
    assert (status, len(state(tmp_path)[0].classes), state(tmp_path)[1]) == (2, 4, [])
    assert "nothing was learned: it forgot" in error


@given(st.lists(st.text("aAé É\u0301", min_size=1, max_size=3) | st.sampled_from(["Fish", "UNKNOWN"])))
def test_every_name_gets_one_class_and_old_ids_stay(names):
    old = (ClassInfo(0, "fish", "base"),)
    classes = with_taught(old, names)
    assert classes[:1] == old and [info.id for info in classes] == list(range(len(classes)))
    assert with_taught(classes, [name.swapcase() + " " for name in names]) == classes
    assert all((label_of(classes, name) == UNKNOWN) == (name == "UNKNOWN") for name in names)
