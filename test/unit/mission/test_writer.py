import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.mission.lessons import waiting_lessons
from o2exp_ros.mission.pictures import best_pictures
from o2exp_ros.mission.reader import Mission, model_path
from o2exp_ros.mission.updates import Lesson
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import UNKNOWN, ClassInfo, listed, with_discovered
from support.missions import (
    BASE,
    JPEG,
    UPDATE,
    commit,
    decide,
    keyframe,
    learn_as,
    observation,
    record,
    sample,
    scratch_mission,
    tracks_by_class,
    writer,
)


@given(st.data())
def test_a_model_with_any_byte_changed_or_cut_off_is_refused_or_unharmed(data):
    whole = BASE.to_bytes()
    at = data.draw(st.integers(0, len(whole) - 1))
    with pytest.raises(InputError, match="m: "):
        ModelFile.from_bytes(whole[:at], "m")
    try:
        read = ModelFile.from_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], "m")
    except InputError:
        return
    assert read.checksum == BASE.checksum


def test_newer_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match="needs a newer o2exp"):
        ModelFile.from_bytes(BASE.to_bytes().replace(b'"o2exp_format":"1"', b'"o2exp_format":"2"'), "m")
    with writer(tmp_path) as mission, closing(sqlite3.connect(mission.folder / "mission.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99 needs a newer o2exp"):
        writer(tmp_path)


@given(st.lists(st.sampled_from(["novel_1", "novel_3", "crab"]), unique=True), st.integers(0, 4))
def test_new_classes_keep_the_old_and_take_free_ids_and_names(names, count):
    old = tuple(ClassInfo(n, name, "base") for n, name in enumerate(names))
    new = with_discovered(old, count)
    assert new[: len(old)] == old
    assert (
        [info.id for info in new]
        == list(range(len({info.name for info in new})))
        == list(range(len(old) + count))
    )


@settings(max_examples=20)
@given(
    st.lists(
        st.dictionaries(st.integers(1, 8), st.integers(1, 9), min_size=1, max_size=4), min_size=1, max_size=12
    )
)
def test_the_buffer_keeps_the_best_views_within_its_limits_and_no_stray_frame(frames):
    with (
        tempfile.TemporaryDirectory() as folder,
        writer(Path(folder), views_per_track=2, capacity=10) as mission,
    ):
        for number, frame in enumerate(frames):
            sample(mission, keyframe(number, list(frame), np.array(list(frame.values())) / 10))
        samples = mission.snapshot().samples
        waiting = samples[samples.is_waiting]
        views = [min(2, sum(track in frame for frame in frames)) for track in range(1, 9)]
        assert len(waiting) == min(10, sum(views))
        assert np.bincount(waiting.tracks).max() <= 2
        assert waiting.scores.max() == pytest.approx(max(max(frame.values()) for frame in frames) / 10)
        stored = {int(path.stem) for path in (mission.folder / "frames").iterdir()}
        assert stored == set(waiting.keyframes) == set(samples.keyframes)


def test_a_reopened_mission_carries_on(tmp_path):
    with writer(tmp_path, capacity=2) as mission:
        record(mission, observation(0, {0: 0, 1: UNKNOWN, 2: UNKNOWN}))
        sample(mission, keyframe(0, [1, 2]))
        assert (
            commit(mission, UPDATE, 0, replace(mission.snapshot().samples[:2], labels=np.array([1, 1]))) == 1
        )
    (tmp_path / "base").unlink()
    with MissionWriter(mission.folder, None, SampleSettings(capacity=2)) as mission:
        sample(mission, keyframe(0, [7, 8]))  # the same picture again
        assert mission.first_free_track() == 3
        sample(mission, keyframe(1, [3, 4, 5], 0.9))
        assert mission.snapshot().samples.labels.tolist().count(1) == 2  # learned samples are never evicted
        assert mission.frames([1, 77]) == {1: b"0"}
        model = mission.newest_model()
        assert (model.classes, model.arrays["a"].sum(), model.arrays["b"]) == (UPDATE.classes, 15, 2)
        assert tracks_by_class(mission) == [1, 2]


def test_a_stale_or_foreign_update_is_refused(tmp_path):
    with writer(tmp_path) as mission:
        nothing = mission.snapshot().samples
        commit(mission, UPDATE, 0, nothing)
        for update, parent in ((UPDATE, 0), (replace(UPDATE, base_checksum="other"), 1)):
            with pytest.raises(InputError, match="not made from"):
                commit(mission, update, parent, nothing)
        assert mission.version() == 1


def test_one_writer_and_any_reader(tmp_path):
    with writer(tmp_path) as mission:
        with pytest.raises(InputError, match="another o2exp process"):
            writer(tmp_path)
        with Mission(mission.folder) as reader:
            assert reader.version() == 0


def test_a_mission_keeps_the_model_that_it_began_with(tmp_path):
    writer(tmp_path).close()
    (tmp_path / "other").write_bytes(replace(BASE, arrays={}).to_bytes())
    with pytest.raises(InputError, match="started with another model"):
        MissionWriter(tmp_path / "dive #1?", tmp_path / "other", SampleSettings())


def test_a_full_buffer_still_takes_faint_new_samples(tmp_path):
    with writer(tmp_path, capacity=10) as mission:
        sample(mission, keyframe(0, range(10), 0.9))
        sample(mission, keyframe(1, [20, 21, 22], 0.5))
        assert {20, 21, 22} <= set(mission.snapshot().samples.tracks)


@pytest.mark.parametrize("damage", [b"", UPDATE.to_bytes()[:-1], BASE.to_bytes(), None], ids=range(4))
def test_a_damaged_model_gives_way_to_the_one_before_and_its_samples_wait_again(tmp_path, damage):
    with writer(tmp_path) as mission:
        sample(mission, keyframe(0, [1, 2]))
        commit(mission, UPDATE, 0, replace(mission.snapshot().samples[:2], labels=np.array([1, 1])))
    path = mission.folder / "models" / "0001.safetensors"
    path.unlink() if damage is None else path.write_bytes(damage)
    with Mission(mission.folder) as reader, pytest.raises(InputError, match=r"0001\.safetensors"):
        reader.newest_model()
    (mission.folder / "models" / "0000.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="give the model that the mission began with"):
        MissionWriter(mission.folder, None, SampleSettings())
    with writer(tmp_path) as mission:
        snapshot = mission.snapshot()
        assert (snapshot.model_version, snapshot.last_judged) == (2, 0)
        assert snapshot.samples.labels.tolist() == [UNKNOWN] * 3
        assert (listed(mission.newest_model().classes), mission.newest_model().arrays["b"]) == (
            BASE.classes,
            1,
        )
    with closing(sqlite3.connect(mission.folder / "mission.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM samples WHERE class = 1").fetchone() == (2,)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"bsdet.w": np.array([0, np.nan])}, "not finite"),
        ({"bsdet.w": np.zeros(3)}, "shape"),
        ({}, "bsdet.vectors"),
    ],
)
def test_an_update_that_no_detector_could_run_is_not_stored(tmp_path, arrays, cause):
    base = replace(BASE, arrays={"bsdet.w": np.zeros(2), "bsdet.vectors": np.zeros((1, 4))})
    arrays = arrays and arrays | {"bsdet.vectors": np.zeros((2, 4))}
    (tmp_path / "base").write_bytes(base.to_bytes())
    with MissionWriter(tmp_path / "m", tmp_path / "base", SampleSettings()) as mission:
        with pytest.raises(InputError, match=cause):
            commit(
                mission,
                replace(UPDATE, arrays=arrays, base_checksum=base.checksum),
                0,
                mission.snapshot().samples,
            )
        assert mission.version() == 0


def test_samples_are_pinned_while_an_update_runs(tmp_path):
    with writer(tmp_path, capacity=100) as mission:
        sample(mission, *(keyframe(n, range(10 * n, 10 * n + 10)) for n in range(10)))
        pinned = mission.pin().samples
        sample(mission, *(keyframe(n, range(10 * n, 10 * n + 10), 0.9) for n in range(10, 40)))
        assert len(mission.frames(pinned.keyframes.tolist())) == 10
        commit(mission, UPDATE, 0, replace(pinned[pinned.is_waiting][:60], labels=np.full(60, 1)))
        mission.unpin()
        samples = mission.snapshot().samples
        assert (samples.is_learned.sum(), samples.is_waiting.sum()) == (60, 100)


def test_a_class_keeps_its_best_samples_and_all_its_animals(tmp_path):
    with writer(tmp_path) as mission:
        for n in range(30):
            tracks = range(10 * n, 10 * n + 10)
            record(
                mission,
                replace(observation(n, dict.fromkeys(tracks, UNKNOWN)), keyframe=keyframe(n, tracks, n / 30)),
            )
        learn_as(mission, 1)
        assert tracks_by_class(mission) == [0, 300]
        assert sorted(int(path.stem) for path in (mission.folder / "frames").iterdir()) == list(range(19, 31))


def test_an_earlier_missions_examples_are_marked_and_it_is_used_or_refused(tmp_path):
    with writer(tmp_path) as first:
        record(first, replace(observation(0, {1: UNKNOWN}), keyframe=keyframe(0, [1])))
        learn_as(first, 1)
        for _ in range(2):  # the same command carries on
            with MissionWriter(tmp_path / "second", first.folder) as second:
                record(second, observation(0, {second.first_free_track(): 1}))
                assert [picture.evidence for picture in best_pictures(second, 6)[1]] == [
                    "animal",
                    "inherited",
                ]
                assert (tracks_by_class(second), second.snapshot().inherited) == ([0, 1], [1])
        decide(first, "rename", "novel_1", "scallop")
        with pytest.raises(InputError, match="exists, so it cannot begin from"):
            MissionWriter(tmp_path / "second", first.folder)


def test_a_lesson_follows_its_class_through_a_change_of_name(tmp_path):
    with writer(tmp_path) as mission:
        mission.add_lesson(Lesson(JPEG, np.zeros(8), ["海胆", "crab"]), "")
        decide(mission, "rename", "海胆", "urchin")
        assert mission.lesson(*waiting_lessons(mission)).names == ["urchin", "crab"]


@settings(max_examples=20)
@given(st.lists(st.sets(st.integers(1, 3)) | st.none(), min_size=3, max_size=7))
def test_old_models_share_their_exemplars_and_can_all_be_read(steps):
    """A step retrains some classes, or rolls back."""
    with scratch_mission() as mission:
        stored = [mission.model(0)]
        for number, retrained in enumerate([{1, 2, 3}, *steps]):
            if retrained is None:
                with suppress(InputError):
                    decide(mission, "rollback")
            else:
                arrays = {
                    name: array for name, array in stored[-1].arrays.items() if name.startswith("exemplars")
                }
                arrays |= {
                    f"exemplars/{label}/codes": np.full(10_000, number, np.uint8) for label in retrained
                }
                learn_as(mission, 1, replace(UPDATE, arrays=arrays, classes=with_discovered(BASE.classes, 3)))
            stored[mission.version() :] = [mission.model(mission.version())]
        assert [mission.model(n).checksum for n in range(len(stored))] == [model.checksum for model in stored]
        if None not in steps:
            assert model_path(mission.folder, 1).stat().st_size // 10_000 == len(steps[0])
