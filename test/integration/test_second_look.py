"""SigLIP 2 itself, in the offline loop."""

import json

import numpy as np
import pytest

from o2exp_ros.config.settings import LookSettings
from o2exp_ros.inference.siglip.encoders import Siglip
from o2exp_ros.inference.siglip.folder import IMAGE_GRAPH, PHRASES, siglip_folder
from o2exp_ros.learning.second_look import EMBEDDER, SecondLook
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.sources.images import read_image
from o2exp_ros.structures.classes import UNKNOWN
from support.missions import decide, keyframe, learn_as, observation, record, sample, writer
from support.scenes import QUICK, called, views, write_folder


def test_it_names_real_animals_and_takes_a_users_phrases(siglip, data):
    model, names = Siglip(siglip), ["jellyfish", "stingray", "a rock", "a rusty bicycle"]
    phrases, images = (
        model.embed_phrases(names),
        read_dataset(data / "aquarium/dive.json", data / "aquarium/dive").images,
    )
    for name in names[:2]:
        showing = [image for image in images if name in image.names][::4]
        boxes = [
            model.embed_boxes(read_image(i.path), i.xyxy[np.array(i.names) == name][:1]) for i in showing
        ]
        assert names[(np.vstack(boxes) @ phrases.T).mean(0).argmax()] == name


def test_each_of_the_best_waiting_tracks_gets_one_look_until_its_crop_changes(siglip, tmp_path):
    with writer(tmp_path) as mission:
        record(mission, observation(0, dict.fromkeys(range(1, 5), UNKNOWN), xyxy=[[1, 1, 7, 7]] * 4))
        sample(mission, keyframe(0, [1, 2, 3], [0.6, 0.9, 0.7]))
        opinions = SecondLook(LookSettings(most_tracks=2)).opinions(mission, np.arange(1, 5), ())
        assert opinions.given.tolist() == [False, True, True, False]
        assert not mission.crops_to_look_at(EMBEDDER, 2)
        record(mission, observation(1, {3: UNKNOWN}, scores=0.9))
        assert [crop.track for crop in mission.crops_to_look_at(EMBEDDER, 9)] == [3, 1]


def test_a_damaged_crop_is_passed_over_and_a_rolled_back_class_is_looked_at(siglip, tmp_path):
    with writer(tmp_path) as mission:
        record(mission, observation(0, dict.fromkeys((1, 2), UNKNOWN), xyxy=[[1, 1, 7, 7]] * 2))
        sample(mission, keyframe(0, [1, 2]))
        learn_as(mission, 1)
        decide(mission, "rollback")
        mission.rows("UPDATE crops SET jpeg = x'00' WHERE track = 1")
        assert SecondLook(LookSettings()).opinions(mission, np.array([1, 2]), ()).given.tolist() == [
            False,
            True,
        ]
        assert not mission.crops_to_look_at(EMBEDDER, 9)


def test_a_suggestion_stands_until_a_person_names_the_class_and_goes_to_the_next_dive(
    siglip, o2exp, mission, tmp_path
):
    def suggestions(folder):
        rows = json.loads(o2exp("classes", "--mission", folder, "--json")[1])
        return {row["name"]: row["suggestions"] for row in rows if row["suggestions"]}

    before, name = suggestions(mission), called(mission)["scallop"]
    assert set(before) == {"novel_1", "novel_2"} and "scallop" in before[name]
    assert f"perhaps {before[name][0]}" in o2exp("classes", "--mission", mission)[1]
    o2exp("rename", name, "scallop", "--mission", mission)
    assert len(suggestions(mission)) == 1
    o2exp("undo", "--mission", mission)
    dive = write_folder(tmp_path / "sand", [views((), 1, 0)[0].bgr])
    assert o2exp("explore", dive, "--mission", tmp_path / "next", "--model", mission)[0] == 0
    assert suggestions(mission) == suggestions(tmp_path / "next") == before


def explore_sponges(o2exp, folder, config):
    dive = write_folder(folder / "dive", [view.bgr for view in views(("sponge",), 20, 3, step_s=1.5)])
    (folder / "c.yaml").write_text(config)
    status, output, _ = o2exp("explore", dive, "--mission", folder / "m", "--config", folder / "c.yaml")
    assert status == 0
    return output


def test_a_kind_that_the_vocabulary_puts_under_a_base_class_is_learned_as_that_class(
    siglip, o2exp, survey, tmp_path
):
    with Mission(survey[0]) as mission:
        (names,) = (
            info.suggestions for info in mission.classes() if info.name == called(survey[0])["sponge"]
        )
    (tmp_path / "mine.yaml").write_text(json.dumps({"crab": names}))
    assert "learned crab from" in explore_sponges(o2exp, tmp_path, QUICK + "look: {vocabulary: mine.yaml}")
    assert called(tmp_path / "m", ("sponge", "echinus")) == {"sponge": "crab", "echinus": "echinus"}


@pytest.mark.parametrize("cause", ["is not here", "is damaged"])
def test_without_its_model_a_dive_goes_on_and_downloads_nothing(o2exp, tmp_path, monkeypatch, caplog, cause):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    if cause == "is damaged":
        siglip_folder().mkdir(parents=True)
        for name in (PHRASES, IMAGE_GRAPH):
            (siglip_folder() / name).write_text("cut sh")
    output = explore_sponges(o2exp, tmp_path, "learn: {steps: 4, frames: 3, copies: 3, least_recall: 0}")
    assert "learned novel_1" in output and "perhaps" not in output and cause in caplog.text
    assert len(list(siglip_folder().glob("*"))) == 2 * (cause == "is damaged")


def test_a_class_that_is_not_found_in_held_out_frames_is_dropped(o2exp, tmp_path):
    output = explore_sponges(o2exp, tmp_path, "{learn: {steps: 2, copies: 0}, detect: {class_score: 1}}")
    assert "update dropped: it finds novel_1 in 0 of" in output
    with Mission(tmp_path / "m") as mission:
        assert mission.version() == 0 and mission.snapshot().samples.is_waiting.sum() > 20


def test_fetch_refuses_a_folder_that_holds_no_model(o2exp, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    status, _, error = o2exp("fetch", "--source", tmp_path)
    assert (status, "cannot be fetched" in error, siglip_folder().exists()) == (2, True, False)
