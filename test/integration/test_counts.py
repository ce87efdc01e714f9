"""One pan over urchins gives one count, whatever befalls its pictures, its clock or its reader."""

import shutil
from itertools import islice

import cv2
import numpy as np
import pytest

from o2exp_ros.cli.offline import explore
from o2exp_ros.config.settings import Settings
from o2exp_ros.mission.animals import Scope, count_table, unknown_count
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.sources.identity import described
from o2exp_ros.sources.playback import PlaybackOptions, file_source, open_playback
from o2exp_ros.structures.detections import box_iou
from support.missions import check_crops, listing, read_csv
from support.scenes import PAN_FPS, views, write_bag, write_folder, write_tlog

HOUR = 3600 * 10**9


@pytest.fixture
def count(o2exp, pan, tmp_path):
    def run(source, *options, mission="mission"):
        assert (
            o2exp("explore", source, "--mission", tmp_path / mission, "--config", pan.config, *options)[0]
            == 0
        )
        return listing(o2exp, tmp_path / mission)["echinus"][0]

    return run


@pytest.mark.parametrize(
    "spoil",
    [
        np.zeros_like,
        lambda bgr: cv2.addWeighted(cv2.blur(bgr, (9, 9)), 0.1, np.full_like(bgr, (150, 160, 90)), 0.9, 0),
        lambda bgr: cv2.addWeighted(bgr, 0.4, np.full_like(bgr, (150, 160, 90)), 0.6, 0),
        lambda bgr: cv2.convertScaleAbs(bgr, alpha=2.5, beta=40),
        lambda bgr: np.random.default_rng(int(bgr.sum())).integers(0, 12, bgr.shape, np.uint8),
        lambda bgr: (
            np.random.default_rng(int(bgr.sum()))
            .choice(np.uint8([120] * 99 + [255]), (90, 160, 1))
            .repeat(4, 0)
            .repeat(4, 1)
            .repeat(3, 2)
        ),
    ],
    ids=["black", "silt", "haze", "glare", "dark noise", "particles"],
)
def test_spoilt_frames_end_no_track(count, pan, tmp_path, spoil):
    spoilt = {20, 41, 42, 43, 60, 62, 64, *range(85, 110)}
    pictures = [spoil(bgr) if n in spoilt else bgr.copy() for n, bgr in enumerate(pan.pictures)]
    for bgr in pictures:
        cv2.putText(bgr, "DEPTH 12.3 m  HDG 231  2026-05-04", (10, 25), 0, 0.7, (255, 255, 255), 2)
    assert count(write_bag(tmp_path / "bag", pictures, PAN_FPS)) == pytest.approx(pan.urchins, abs=1)


def test_nor_does_a_slow_fade_to_black_and_back(count, pan, tmp_path):
    pictures = [
        cv2.convertScaleAbs(bgr, alpha=np.clip(abs(n - 60) / 12 - 0.2, 0, 1))
        for n, bgr in enumerate(pan.pictures)
    ]
    assert count(write_bag(tmp_path / "bag", pictures, PAN_FPS)) == pytest.approx(pan.urchins, abs=1)


@pytest.mark.parametrize(
    "header", [lambda n, _: 1000, lambda n, stamp: stamp + 3 * HOUR * (n == 50)], ids=["frozen", "stray"]
)
def test_a_bad_clock_costs_no_animal(count, pan, tmp_path, header):
    assert count(write_bag(tmp_path / "bag", pan.pictures, PAN_FPS, header)) == pan.urchins
    with Mission(tmp_path / "mission") as mission:
        (recording,) = mission.recordings()
    assert recording.end_ns - recording.start_ns == pytest.approx((len(pan.pictures) - 1) / PAN_FPS * 1e9)


def test_an_interrupted_exploration_goes_on_to_the_same_count(count, pan, tmp_path):
    def interrupted(frames, at):
        yield from islice(frames, at)
        raise KeyboardInterrupt

    for at in (17, 64, 65, 120):
        recording = open_playback(pan.bag, PlaybackOptions())
        frames = described(recording, file_source(pan.bag, recording, PlaybackOptions()))
        with MissionWriter(tmp_path / "mission") as mission, pytest.raises(KeyboardInterrupt):
            list(explore(interrupted(frames, at), mission, Settings()))
    assert count(shutil.copytree(pan.bag, tmp_path / "renamed")) == pan.urchins
    with Mission(tmp_path / "mission") as mission, Mission(pan.mission) as whole:
        assert (len(mission.recordings()), count_table(mission, [Scope()])) == (
            1,
            count_table(whole, [Scope()]),
        )


def test_a_folder_that_has_changed_is_counted_on_as_one_recording(o2exp, count, pan, tmp_path):
    folder = write_folder(tmp_path / "dive", pan.pictures[:70])
    assert count(folder, "--fps", PAN_FPS) < pan.urchins
    for options in (("--fps", 3), ("--fps", PAN_FPS, "--start-time", "2026-05-04T17:15:41Z")):
        assert (
            "is in this mission already"
            in o2exp("explore", folder, "--mission", tmp_path / "mission", *options)[2]
        )
    shutil.rmtree(folder)
    (write_folder(folder, pan.pictures) / "frame3.jpg").unlink()
    assert count(folder, "--fps", PAN_FPS) == pan.urchins
    assert len(o2exp("recordings", "--mission", tmp_path / "mission")[1].splitlines()) == 1


def test_seconds_are_from_the_recordings_start_though_the_deck_is_left_out(o2exp, count, pan, tmp_path):
    count(pan.bag, "--tlog", write_tlog(tmp_path / "t.tlog", 15, deck_s=5), "--start-time", "log")
    assert "17:15:48" in o2exp("transect", "start", "T", "--at", 7, "--mission", tmp_path / "mission")[1]
    o2exp("export", "--mission", tmp_path / "mission", "--format", "csv", "--out", tmp_path / "a.csv")
    rows = read_csv(tmp_path / "a.csv")
    assert rows and all(5 <= float(row["elapsed_s"]) == int(row["frame"]) / PAN_FPS for row in rows)


@pytest.mark.parametrize("action", [("reject", "echinus"), ("merge", "echinus", "starfish")])
def test_undo_gives_back_what_passed_meanwhile(o2exp, pan, tmp_path, action):
    MissionWriter(folder := tmp_path / "mission").close()
    for words in (action, ("explore", pan.bag, "--config", pan.config)):
        assert o2exp(*words, "--mission", folder)[0] == 0
    assert "echinus" not in listing(o2exp, folder)
    assert o2exp("undo", "--mission", folder)[0] == 0
    assert listing(o2exp, folder) == listing(o2exp, pan.mission)


def test_a_csv_row_names_its_recording_frame_and_box_and_every_track_has_its_crop(o2exp, count, tmp_path):
    shown = {}
    for name, seed in (("north", 1), ("=south", 2)):
        shown[name] = views(("echinus", "sponge"), 2, seed, step_s=20)
        count(write_folder(tmp_path / name, [cv2.resize(view.bgr, (1920, 1080)) for view in shown[name]]))
        assert o2exp("site", name.upper(), "--mission", tmp_path / "mission")[0] == 0
    assert (
        o2exp("export", "--mission", tmp_path / "mission", "--format", "csv", "--out", tmp_path / "a.csv")[0]
        == 0
    )
    rows = read_csv(tmp_path / "a.csv")
    assert {(row["recording"], row["site"]) for row in rows} == {("north", "NORTH"), ("'=south", "'=SOUTH")}
    assert listing(o2exp, tmp_path / "mission", "--recording", 1)["echinus"][0] == sum(
        r["site"] == "NORTH" for r in rows
    )
    assert "=south; 0.0 s to 1.0 s; site =SOUTH" in o2exp("recordings", "--mission", tmp_path / "mission")[1]
    for row in rows:
        box = np.float32([[row[f"box_{side}_px"] for side in ("left", "top", "right", "bottom")]])
        assert (
            box_iou(
                box / 3, shown[row["recording"].lstrip("'")][int(row["frame"])].xyxy.clip(0, (640, 360) * 2)
            ).max()
            > 0.4
        )
        assert (row["image"], row["elapsed_s"]) == (f"frame{row['frame']}.jpg", f"{row['frame']}.0")
    assert o2exp("report", "--mission", tmp_path / "mission", "--out", tmp_path / "r.html")[0] == 0
    assert (tmp_path / "r.html").read_text().count("<h3>Recording") == 2
    with Mission(tmp_path / "mission") as mission:
        assert unknown_count(mission) > 2 and mission.value("SELECT min(score) FROM detections") < 0.3
        check_crops(mission)
