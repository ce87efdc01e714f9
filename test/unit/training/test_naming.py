import cv2
import numpy as np
import pytest

from o2exp_ros.config.errors import InputError
from o2exp_ros.sim.labels import write_labelled
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.training.naming import Kind, chosen_names, contact_sheet, name_probabilities, read_vocabulary
from support import ROOT
from support.scenes import views

VOCABULARY = ROOT / "config" / "names.yaml"


def test_a_doubtful_box_takes_after_its_neighbours():
    boxes = np.array([[0.1, 0, 1, 0]] * 12 + [[0, 0.1, 0, 1]] * 12 + [[0, 0, 1, 0]])
    probabilities = name_probabilities(boxes, [np.eye(4)[:1], np.eye(4)[1:2]])
    assert np.allclose(probabilities[[0, 12, 24]], [[1, 0], [0, 1], [0.725, 0.275]], atol=0.01)


def test_a_box_that_reaches_no_names_probability_is_ignored():
    vocabulary = {"fish": Kind(0.7, ["a fish"]), "crab": Kind(0.4, ["a crab"])}
    probabilities = np.array([[0.9, 0.1], [0.65, 0.35], [0.55, 0.45]])
    assert chosen_names(probabilities, vocabulary) == ["fish", "ignored", "crab"]


@pytest.mark.parametrize(("count", "rows"), [(1, 1), (21, 2), (250, 12)])
def test_a_sheet_runs_from_the_most_probable_tile_to_the_least(count, rows):
    tiles = [np.full((72, 72, 3), n + 1, np.uint8) for n in range(count)]
    shown = contact_sheet(tiles, np.arange(count) / count)[60::72, 60::72, 0]
    assert (shown.shape, shown[0, 0], shown[shown > 0][-1]) == ((rows, 20), count, 1)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[fish]",
        "fish: [a fish]",
        "fish: {min_probability: 0.5, phrases: a fish}",
        "fish: {min_probability: 0.0, phrases: [a]}",
    ],
)
def test_a_bad_vocabulary_is_refused(tmp_path, text):
    (tmp_path / "names.yaml").write_text(text)
    with pytest.raises(InputError, match=r"names\.yaml: (holds no names|fish needs)"):
        read_vocabulary(tmp_path / "names.yaml")


class SeesCrabs:
    def __init__(self, _):
        pass

    def embed_crops(self, crops):
        return np.ones((len(crops), 1))

    def embed_phrases(self, phrases):
        return np.array([[float("crab" in phrase)] for phrase in phrases])


def test_name_changes_the_names_of_one_class_and_nothing_else(o2exp, tmp_path, monkeypatch):
    monkeypatch.setattr("o2exp_ros.cli.fetch.is_fetched", lambda _: True)
    monkeypatch.setattr("o2exp_ros.inference.siglip.encoders.Siglip", SeesCrabs)
    labels = write_labelled(tmp_path, views(("echinus", "starfish"), 4, seed=0, step_s=5))
    out, sheets = tmp_path / "named.json", tmp_path / "sheets"
    command = ("name", labels, "--vocabulary", VOCABULARY, "--out", out, "--sheets", sheets, "--label")
    assert "has no box of organism" in o2exp(*command, "organism")[2]
    assert o2exp(*command, "starfish")[0] == 0
    for old, new in zip(read_dataset(labels, None).images, read_dataset(out, None).images, strict=True):
        large = (old.xyxy[:, 2:] - old.xyxy[:, :2]).max(1) >= 32
        assert list(new.names) == np.where(large & np.isin(old.names, "starfish"), "crab", old.names).tolist()
        assert np.allclose(old.xyxy, new.xyxy, atol=0.11)
    assert [path.name for path in sheets.iterdir()] == ["crab.png"]
    assert cv2.imread(str(sheets / "crab.png")).any()
    assert "exists" in o2exp(*command, "starfish")[2]
