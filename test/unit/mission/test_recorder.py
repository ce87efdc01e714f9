"""What is kept of frames, and what is counted from that."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.geometry.vehicle import VehicleState
from o2exp_ros.mission.animals import Scope, animals, count_table, unknown_count
from o2exp_ros.mission.embeddings import read_embeddings
from o2exp_ros.mission.pictures import best_pictures, stored_picture
from o2exp_ros.mission.recorder import MissionRecorder
from o2exp_ros.sources.identity import LiveFrames, described
from o2exp_ros.structures.classes import UNKNOWN, with_discovered
from o2exp_ros.structures.frame import Frame
from o2exp_ros.structures.observation import Source, SourceKind
from support.missions import (
    BASE,
    JPEG,
    UPDATE,
    decide,
    keyframe,
    learn_as,
    observation,
    record,
    scratch_mission,
    tracks_by_class,
    writer,
)

frames_of_tracks = st.lists(st.sets(st.integers(1, 6)), min_size=1, max_size=20)


def in_batches(mission, observations, size):
    recorder = MissionRecorder(mission, Settings())
    for start in range(0, len(observations), size):
        recorder.record(observations[start : start + size])


@settings(max_examples=10)
@given(st.permutations([0] * 40 + [UNKNOWN] * 40 + [1]), st.integers(1, 90))
def test_a_track_is_named_from_all_its_evidence(labels, batch):
    with scratch_mission() as mission:
        learn_as(mission, 1)
        in_batches(
            mission,
            [observation(n, {1: label, 2: 1 if n == 80 else UNKNOWN}) for n, label in enumerate(labels)],
            batch,
        )
        assert (tracks_by_class(mission), unknown_count(mission)) == ([1, 0], 1)


@settings(max_examples=25)
@given(frames_of_tracks, st.sampled_from([0, 10, 20]), st.integers(1, 20))
def test_max_n_is_the_fullest_frame_and_a_flicker_is_no_animal(frames, cut, batch):
    seen = Counter(track for frame in frames for track in frame)
    counted = {track for track, count in seen.items() if count > 1}
    with scratch_mission() as mission:
        in_batches(
            mission,
            [observation(n, dict.fromkeys(frame, 0), fps=10) for n, frame in enumerate(frames)],
            batch,
        )
        (whole,), (part,) = count_table(mission, [Scope(), Scope(1, cut * 10**8)])
    assert (whole.tracks, whole.max_n) == (len(counted), max(len(frame & counted) for frame in frames))
    assert part.tracks == len(own := counted - set().union(*frames[:cut]))
    assert part.max_n == max((len(frame & own) for frame in frames[cut:]), default=0)


@given(st.integers(160, 5000), st.integers(0, 20))
def test_one_frame_after_a_stall_is_no_animal(stall_ms, at):
    stamps = [33_000_000 * n + stall_ms * 10**6 * (n >= max(at, 3)) for n in range(24)]
    frames = (Frame(np.full((4, 4, 3), n, np.uint8), stamp, "") for n, stamp in enumerate(stamps))
    infos = [info for info, _ in described(frames, Source(SourceKind.FILE, "", "", ""))]
    with scratch_mission() as mission:
        record(
            mission,
            *(
                replace(observation(n, {1: 0, 2: 0} if n == at else {1: 0}), frame=info)
                for n, info in enumerate(infos)
            ),
        )
        assert tracks_by_class(mission) == [1]


@settings(max_examples=25)
@given(st.data(), st.sampled_from([SourceKind.FILE, SourceKind.TOPIC]))
def test_a_replay_adds_nothing_whichever_frames_either_pass_drops(data, kind):
    def played(first_track):
        kept = [0, *sorted(data.draw(st.sets(st.integers(1, 18)))), 19]
        return [observation(n, {first_track + n // 5: 0}, fps=5, kind=kind) for n in kept]

    with scratch_mission() as mission:
        record(mission, *played(1))
        before = list(animals(mission))
        record(mission, *played(101))
        assert (list(animals(mission)), len(mission.recordings())) == (before, 1)
        record(mission, observation(0, {200: 0}, source="another", kind=kind))
        assert (tracks_by_class(mission), len(mission.recordings())) == ([len(before) + 1], 2)


def test_a_live_source_goes_on_in_its_recording_unless_it_was_long_away(tmp_path):
    with writer(tmp_path) as mission:
        for number in (1, 2, 3):
            record(mission, observation(number, {number: 0}, kind=SourceKind.STREAM))
            if number == 2:
                mission.rows("UPDATE recordings SET last_read = last_read - 600")
                assert MissionRecorder(mission, Settings()).now(5) == (2, 5)
        assert [(a["recording"], a["number"]) for a in animals(mission)] == [(1, 0), (1, 1), (2, 0)]


def test_a_sighting_is_its_tracks_best_view_and_what_is_unknown_is_empty(tmp_path):
    down, middle = VehicleState(10, 2, 0, 0, 0, 5, 7, tilt=-np.pi / 2), [300, 160, 340, 200]
    with writer(tmp_path) as mission:
        record(
            mission,
            observation(1, {1: 0}, scores=0.9, xyxy=middle),
            observation(2, {1: 0}, scores=0.9, xyxy=[0, 0, 9, 9], vehicle=down),
            observation(3, {1: 0}, scores=0.5, xyxy=middle, vehicle=down),
            observation(4, {1: 0}, scores=0.4, xyxy=middle, vehicle=down),
            observation(5, {2: 0}, vehicle=VehicleState(depth=3)),
        )
        columns = (
            "number",
            "depth",
            "east",
            "seabed_east",
            "seabed_north",
            "seabed_depth",
            "seabed_latitude",
        )
        assert [tuple(animal[name] for name in columns) for animal in animals(mission)] == [
            pytest.approx((3, 10, 5, 5.2, 7, 12, None)),
            (5, 3, None, None, None, None, None),
        ]


def test_a_track_that_was_best_seen_on_deck_still_has_its_crop_and_embedding(tmp_path):
    deck, dive = (observation(n, {1: UNKNOWN}, vehicle=VehicleState(depth=n)) for n in (0, 1))
    with writer(tmp_path) as mission:
        in_batches(mission, [deck, replace(dive, views=dive.views[:0], crops=())], 1)
        assert (mission.value("SELECT count(*) FROM frames"), stored_picture(mission, "1").jpeg) == (1, JPEG)
        assert read_embeddings(mission, "made up")[1] == pytest.approx(np.ones(3))
        assert not read_embeddings(mission, "another embedder")


def test_a_card_shows_the_animals_that_it_counts_and_removing_one_lowers_that_count_alone(tmp_path):
    with writer(tmp_path) as mission:
        record(
            mission, replace(observation(0, {1: 0, 2: UNKNOWN, 3: UNKNOWN}), keyframe=keyframe(0, [1, 2, 3]))
        )
        learn_as(mission, 1)  # from a view of track 1 too, which is mostly of another class
        cards = {label: [picture.key for picture in own] for label, own in best_pictures(mission, 6).items()}
        assert cards == {0: ["1"], 1: ["2", "3"]}
        decide(mission, "remove", cards[1][0])
        assert [(count.tracks, count.max_n) for count in count_table(mission, [Scope()])[0]] == [
            (1, 1),
            (1, 1),
        ]


def test_each_recording_has_its_own_site_and_transects(tmp_path):
    with writer(tmp_path) as mission:
        for first, source in ((1, "north.mp4"), (11, "south.mp4")):
            record(mission, *(observation(n, {first + n: 0}, source=source) for n in range(6)))
            decide(mission, "start_transect", "T1", "1")
        decide(mission, "site", "South")
        decide(mission, "site", "North", recording="NORTH.mp4")
        decide(mission, "end_transect", "3")
        assert decide(mission, "end_transect", "5").endswith(" in north.mp4")
        review = mission.review()
        table = count_table(mission, [Scope(t.recording, t.start_ns, t.end_ns) for t in review.transects])
        assert (review.sites, [row[0].tracks for row in table]) == ({1: "North", 2: "South"}, [4, 2])
        with pytest.raises(InputError, match="no recording '3'"):
            decide(mission, "site", "East", recording="3")


def test_merged_classes_pool_a_tracks_evidence(tmp_path):
    with writer(tmp_path) as mission:
        learn_as(mission, 1, replace(UPDATE, classes=with_discovered(BASE.classes, 2)))
        record(mission, *(observation(n, {1: label}) for n, label in enumerate([0] * 4 + [1, 2] * 3)))
        assert tracks_by_class(mission) == [1, 0, 0]
        decide(mission, "merge", "novel_1", "novel_2")
        assert tracks_by_class(mission) == [0, 0, 1]


def test_black_frames_on_a_topic_with_no_stamps_are_no_replay(tmp_path):
    frames = LiveFrames(SourceKind.TOPIC, "topic:camera")
    shades = [0 if n % 10 == 5 else n + 1 for n in range(40)]
    infos = [
        frames.describe(Frame(np.full((8, 8, 3), shade, np.uint8), 0, ""), (640, 360), 0) for shade in shades
    ]
    with writer(tmp_path) as mission:
        record(mission, *(replace(observation(n, {n // 2: 0}), frame=info) for n, info in enumerate(infos)))
        assert tracks_by_class(mission) == [20]
