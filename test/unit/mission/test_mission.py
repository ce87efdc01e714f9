import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import CameraSettings, ModelSettings, SampleSettings
from o2exp_ros.geometry.camera import Camera
from o2exp_ros.geometry.vehicle import NO_TELEMETRY, VehicleState
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.sightings import Sighted
from o2exp_ros.mission.spans import Spans
from o2exp_ros.mission.updates import Result
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN, ClassInfo, listed, with_discovered
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.samples import Keyframe
from support import ROOT
from support.scenes import made_up_samples

BASE = ModelFile({"a": np.arange(6.0), "b": np.array(1)}, ModelSettings(), (ClassInfo(0, "海胆", "base"),))
UPDATE = ModelFile({"b": np.array(2)}, ModelSettings(), with_discovered(BASE.classes, 1), BASE.checksum)


def writer(folder, **limits):
    (folder / "base").write_bytes(BASE.to_bytes())
    return MissionWriter(folder / "dive #1?", folder / "base", SampleSettings(**limits))


def note(mission, found, vehicle=NO_TELEMETRY, stamp_ns=0):
    mission.note_frames([Sighted(stamp_ns, found, (640, 360), vehicle)], Camera(CameraSettings()))


def commit(mission, update, parent, judged):
    return mission.commit(Result(parent, update, judged, judged[:0]))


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
        note(mission, Detections(np.zeros((3, 4)), np.ones(3), np.array([0, UNKNOWN, UNKNOWN]), np.arange(3)))
        mission.add_keyframe(keyframe(0, [1, 2]))
        assert (
            commit(mission, UPDATE, 0, replace(mission.snapshot().samples[:2], labels=np.array([1, 1]))) == 1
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


@settings(max_examples=20)
@given(st.permutations([0] * 5 + [UNKNOWN] * 2 + [1] * 2))
def test_a_track_takes_the_label_of_most_of_its_frames(labels):
    with tempfile.TemporaryDirectory() as folder, writer(Path(folder)) as mission:
        for label in labels:
            note(mission, Detections(np.zeros((1, 4)), np.ones(1), np.array([label]), np.array([1])))
        assert mission.class_counts(UPDATE.classes) == [1, 0]


def test_a_full_buffer_still_takes_faint_new_samples(tmp_path):
    with writer(tmp_path, capacity=10) as mission:
        mission.add_keyframe(keyframe(0, range(10), 0.9))
        mission.add_keyframe(keyframe(1, [20, 21, 22], 0.5))
        assert {20, 21, 22} <= set(mission.snapshot().samples.tracks)


def test_a_sighting_is_its_tracks_best_view_and_what_is_unknown_is_empty(tmp_path):
    down = VehicleState(10, 2, 0, 0, 0, 5, 7, tilt=-np.pi / 2)

    def seen(track, score, xyxy=(300, 160, 340, 200)):
        return Detections(np.float32([xyxy]), np.float32([score]), np.array([0]), np.array([track]))

    with writer(tmp_path) as mission, closing(sqlite3.connect(mission.folder / "mission.sqlite")) as db:
        note(mission, seen(1, 0.9), stamp_ns=1)
        note(mission, seen(1, 0.9, (0, 0, 9, 9)), down, 2)
        note(mission, seen(1, 0.5), down, 3)
        note(mission, seen(1, 0.4), down, 4)
        note(mission, seen(2, 0.5), VehicleState(depth=3), 5)
        columns = "stamp_ns, depth, east, seabed_east, seabed_north, seabed_depth, seabed_latitude"
        assert db.execute(f"SELECT {columns} FROM sightings").fetchall() == [
            pytest.approx((3, 10, 5, 5.2, 7, 12, None)),
            (5, 3, None, None, None, None, None),
        ]


def test_a_mission_of_format_1_opens_whole(tmp_path):
    folder = tmp_path / "old"
    (folder / "models").mkdir(parents=True)
    for version, model in enumerate((BASE, UPDATE)):
        (folder / "models" / f"{version:04}.safetensors").write_bytes(model.to_bytes())
    with closing(sqlite3.connect(folder / "mission.sqlite")) as db:
        db.executescript((ROOT / "test/support/mission_format_1.sql").read_text())
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        before = {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in tables}
        with Mission(folder) as mission:
            assert (mission.newest_model().classes, mission.class_counts(UPDATE.classes)) == (
                UPDATE.classes,
                [1, 1],
            )
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        with MissionWriter(folder, None, SampleSettings()) as mission:
            assert mission.snapshot().samples.labels.tolist() == [1, UNKNOWN, BACKGROUND]
        for table, rows in before.items():
            assert [row[: len(rows[0])] for row in db.execute(f"SELECT * FROM {table}")] == rows
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
        assert db.execute("SELECT track, stamp_ns, depth FROM sightings").fetchall() == [
            (n, 7, None) for n in range(3)
        ]


@pytest.mark.parametrize("damage", [b"", UPDATE.to_bytes()[:-1], BASE.to_bytes(), None], ids=range(4))
def test_a_damaged_model_gives_way_to_the_one_before_and_its_samples_wait_again(tmp_path, damage):
    with writer(tmp_path) as mission:
        mission.add_keyframe(keyframe(0, [1, 2]))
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
        assert snapshot.samples.labels.tolist() == [UNKNOWN, UNKNOWN, BACKGROUND]
        assert (listed(mission.newest_model().classes), mission.newest_model().arrays["b"]) == (
            BASE.classes,
            1,
        )
    with closing(sqlite3.connect(mission.folder / "mission.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM samples WHERE label = 1").fetchone() == (2,)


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


@given(st.lists(st.integers(1, 10**9), min_size=2, max_size=30), st.data())
def test_a_second_pass_is_not_new_whichever_frames_it_drops_and_an_earlier_dive_is(steps, data):
    stamps, spans = (10**15 + np.cumsum(steps)).tolist(), Spans()
    inner = data.draw(st.lists(st.booleans(), min_size=len(stamps) - 2, max_size=len(stamps) - 2))
    assert all(spans.is_new(stamp) for stamp, kept in zip(stamps, [True, *inner, True], strict=True) if kept)
    assert not any(map(spans.is_new, stamps))
    assert all(spans.is_new(stamp - 10**14) for stamp in stamps)
