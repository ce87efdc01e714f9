import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import made_up_samples

from o2exp_ros.classes import BACKGROUND, UNKNOWN, ClassInfo, with_discovered
from o2exp_ros.detections import Detections
from o2exp_ros.errors import InputError
from o2exp_ros.mission.folder import Mission
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.modelfile import ModelFile
from o2exp_ros.samples import Keyframe
from o2exp_ros.settings import ModelSettings, SampleSettings

BASE = ModelFile({"a": np.arange(6.0), "b": np.array(1)}, ModelSettings(), (ClassInfo(0, "海胆", "base"),))
UPDATE = ModelFile({"b": np.array(2)}, ModelSettings(), with_discovered(BASE.classes, 1), BASE.checksum)


def writer(folder, **limits):
    (folder / "base").write_bytes(BASE.to_bytes())
    return MissionWriter(folder / "dive #1?", folder / "base", SampleSettings(**limits))


def keyframe(number, tracks, scores=0.5):
    labels, scores = [UNKNOWN] * len(tracks) + [BACKGROUND], [*np.broadcast_to(scores, len(tracks)), 0]
    return Keyframe(
        number, b"%d" % number, made_up_samples(np.ones((len(labels), 3)), labels, [*tracks, -1], scores)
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
            mission.add_keyframe(keyframe(number, list(frame), np.array(list(frame.values())) / 10))
        samples = mission.snapshot().samples
        waiting = samples[samples.labels == UNKNOWN]
        views = [min(2, sum(track in frame for frame in frames)) for track in range(1, 9)]
        assert len(waiting) == min(10, sum(views))
        assert np.bincount(waiting.tracks).max() <= 2
        assert waiting.scores.max() == pytest.approx(max(max(frame.values()) for frame in frames) / 10)
        stored = {int(path.stem) for path in (mission.folder / "frames").iterdir()}
        assert stored == set(waiting.keyframes) == set(samples.keyframes)


def test_a_reopened_mission_carries_on(tmp_path):
    with writer(tmp_path, capacity=2) as mission:
        mission.note_tracks(
            0, Detections(np.zeros((3, 4)), np.ones(3), np.array([0, UNKNOWN, UNKNOWN]), np.arange(3))
        )
        mission.add_keyframe(keyframe(0, [1, 2]))
        assert (
            mission.commit(UPDATE, 0, replace(mission.snapshot().samples[:2], labels=np.array([1, 1]))) == 1
        )
    (tmp_path / "base").unlink()
    with MissionWriter(mission.folder, None, SampleSettings(capacity=2)) as mission:
        mission.add_keyframe(keyframe(0, [7, 8]))  # the same picture again
        assert mission.first_free_track() == 3
        mission.add_keyframe(keyframe(1, [3, 4, 5], 0.9))
        assert mission.snapshot().samples.labels.tolist().count(1) == 2  # learned samples are never evicted
        assert mission.frames([1, 77]) == {1: b"0"}
        model = mission.newest_model()
        assert (model.classes, model.arrays["a"].sum(), model.arrays["b"]) == (UPDATE.classes, 15, 2)
        assert mission.class_counts(model.classes) == [1, 2]


def test_a_stale_or_foreign_update_is_refused(tmp_path):
    with writer(tmp_path) as mission:
        nothing = mission.snapshot().samples
        mission.commit(UPDATE, 0, nothing)
        for update, parent in ((UPDATE, 0), (replace(UPDATE, base_checksum="other"), 1)):
            with pytest.raises(InputError, match="not made from"):
                mission.commit(update, parent, nothing)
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


@settings(max_examples=20)
@given(st.permutations([0] * 5 + [UNKNOWN] * 2 + [1] * 2))
def test_a_track_takes_the_label_of_most_of_its_frames(labels):
    with tempfile.TemporaryDirectory() as folder, writer(Path(folder)) as mission:
        for label in labels:
            mission.note_tracks(0, Detections(np.zeros((1, 4)), np.ones(1), np.array([label]), np.array([1])))
        assert mission.class_counts(UPDATE.classes) == [1, 0]


def test_a_full_buffer_still_takes_faint_new_samples(tmp_path):
    with writer(tmp_path, capacity=10) as mission:
        mission.add_keyframe(keyframe(0, range(10), 0.9))
        mission.add_keyframe(keyframe(1, [20, 21, 22], 0.5))
        assert {20, 21, 22} <= set(mission.snapshot().samples.tracks)
