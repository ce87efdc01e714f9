"""Counts, the report and the exports."""

import json
import re
import shutil
import sqlite3
import subprocess
import tracemalloc
from collections import Counter, defaultdict
from contextlib import closing
from functools import partial

import av
import numpy as np
import pytest

from o2exp_ros.cli.reach import review
from o2exp_ros.console.address import Address
from o2exp_ros.console.app import create_app
from o2exp_ros.mission.animals import Scope, count_table
from o2exp_ros.mission.reader import Mission
from o2exp_ros.sim.autopilot import ground
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.survey.drawing import draw_label
from o2exp_ros.survey.tables import as_text
from support.disks import fill
from support.missions import listing, read_csv, writer
from support.scenes import START_NS, called

HOSTILE = '=HYPERLINK("x")<img src=x onerror=alert(1)>/../扇贝'


def test_the_simulated_animals_are_counted_and_measured_though_learned_at_the_end(survey):
    folder, shown = survey
    truth, most, sizes = {}, Counter(), defaultdict(list)
    for view in shown:
        most |= Counter(np.array(view.kinds)[view.visible > 0.3].tolist())
        for kind, number, visible, xyxy in zip(view.kinds, view.ids, view.visible, view.xyxy, strict=True):
            if visible == 1 and number not in truth:
                truth[number], (x0, y0, x1, y1) = kind, xyxy
                sizes[kind].append(
                    np.linalg.norm(np.diff(ground(0, np.array([[0, 0], [0, max(x1 - x0, y1 - y0)]])), axis=0))
                )
    with Mission(folder) as mission:
        (row,), names = count_table(mission, [Scope()]), [info.name for info in mission.classes()]
    for kind, name in called(folder).items():
        count, true = row[names.index(name)], Counter(truth.values())[kind]
        assert count.tracks == pytest.approx(true, rel=0.1)
        assert count.max_n == pytest.approx(most[kind], abs=1)
        assert count.median_size == pytest.approx(np.median(sizes[kind]), rel=0.15)


@pytest.fixture
def reviewed(o2exp, mission):
    for words in (
        ("rename", "novel_1", HOSTILE),
        ("site", "Récif <b>1</b>"),
        ("transect", "start", "1-2", "--at", "10"),
        ("transect", "end", "--at", "2026-05-04T19:16:11+02:00"),
    ):
        assert o2exp(*words, "--mission", mission)[0] == 0
    return mission


def test_csv_and_geojson_have_a_row_for_each_animal(o2exp, reviewed, tmp_path):
    for kind in ("csv", "geojson"):
        assert (
            o2exp("export", "--mission", reviewed, "--format", kind, "--out", tmp_path / f"out.{kind}")[0]
            == 0
        )
    rows, features = (
        read_csv(tmp_path / "out.csv"),
        json.loads((tmp_path / "out.geojson").read_bytes())["features"],
    )
    listed = json.loads(o2exp("classes", "--mission", reviewed, "--json")[1])
    assert Counter(row["class"] for row in rows) == +Counter({as_text(c["name"]): c["count"] for c in listed})
    assert {(r["class"], r["review"]) for r in rows} >= {
        (f"'{HOSTILE}", "named by a person"),
        ("novel_2", "not reviewed"),
    }
    assert 0.35 < Counter(row["transect"] for row in rows)["'1-2"] / len(rows) < 0.55
    for row, feature in zip(rows, features, strict=True):
        assert re.fullmatch(r"2026-05-04T17:1[56]:\d\d\.\d{3}Z", row["time_utc"])
        assert (float(row["seabed_depth_m"]), float(row["vehicle_heading_deg"])) == pytest.approx(
            (13.2, 30), abs=2
        )
        assert feature["geometry"]["coordinates"] == pytest.approx([121.8, 38.9], abs=2e-4)
    assert HOSTILE in {feature["properties"]["class"] for feature in features}


@pytest.mark.parametrize(
    "name", ["=1+1", "+a", "-a", "@a", "007", "1-2", "1/2", "1e5", "1.50", "March 1", "TRUE"]
)
def test_what_a_spreadsheet_would_change_is_marked_as_text(name):
    assert as_text(name) == f"'{name}"
    assert [as_text(plain) for plain in ("12", "T1", "海胆", "Marthasterias", "")] == [
        "12",
        "T1",
        "海胆",
        "Marthasterias",
        "",
    ]


@pytest.mark.parametrize(("kind", "name"), [("coco", "set"), ("coco", "set.json"), ("yolo", "set")])
def test_a_data_set_is_read_back_with_every_whole_animal_labelled(o2exp, reviewed, tmp_path, kind, name):
    arguments = ("export", "--mission", reviewed, "--format", kind, "--out", tmp_path / name)
    assert o2exp(*arguments)[0] == 0
    dataset = read_dataset(tmp_path / name)
    assert set(dataset.classes) == {"echinus", "starfish", "fish", "crab", HOSTILE, "novel_2"}
    assert {name for image in dataset.images for name in image.names} == {"echinus", HOSTILE, "novel_2"}
    assert 4.5 < np.mean([len(image.names) for image in dataset.images]) < 8
    assert (
        40
        < np.median(np.concatenate([image.xyxy[:, 2:] - image.xyxy[:, :2] for image in dataset.images]))
        < 70
    )
    assert "exists" in o2exp(*arguments)[2]


def test_the_video_has_every_frame_at_its_time(o2exp, reviewed, tmp_path):
    assert o2exp("export", "--mission", reviewed, "--format", "video", "--out", tmp_path / "out.mp4")[0] == 0
    with av.open(tmp_path / "out.mp4") as video:
        frames = list(video.decode())
    assert (len(frames), frames[-1].time) == (160, pytest.approx(39.75))
    orange = np.abs(frames[80].to_ndarray(format="bgr24") - np.array([0, 159, 230])).max(2) < 40
    assert orange.sum() > 500


def test_names_in_other_scripts_are_drawn_as_themselves():
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"])):
        pytest.skip("there is no Chinese font")
    pictures = np.zeros((4, 360, 640, 3), np.uint8)
    for picture, name in zip(pictures, ("海胆", "扇贝", "Αχινός", "Σπόγγο"), strict=True):
        draw_label(picture, name, (0, 30), (255, 255, 255))
    assert len({picture.tobytes() for picture in pictures}) == 4


def test_the_report_stands_alone_and_keeps_names_as_text(o2exp, reviewed, tmp_path):
    assert o2exp("report", "--mission", reviewed, "--out", tmp_path / "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text()
    assert (
        "<img src=x" not in page
        and "<b>1" not in page
        and "&lt;img src=x onerror=alert(1)&gt;/../扇贝" in page
    )
    assert not re.search(r"<(script|link)|https?://", page)
    assert page.count('src="data:image/jpeg') == 3 * 8
    for words in (
        "named by a person",
        "not reviewed",
        "Transect <bdi>1-2",
        "<h2>Map",
        "<polyline",
        "learned novel_1",
    ):
        assert words in page
    assert "left as it is" in o2exp("report", "--mission", reviewed, "--out", reviewed / "mission.sqlite")[2]


def test_a_mission_with_nothing_in_it_has_results_too(o2exp, tmp_path):
    writer(tmp_path).close()
    folder = tmp_path / "dive #1?"
    assert o2exp("report", "--mission", folder, "--out", tmp_path / "r.html")[0] == 0
    assert o2exp("export", "--mission", folder, "--format", "csv", "--out", tmp_path / "r.csv")[0] == 0
    assert (read_csv(tmp_path / "r.csv"), "<h2>Map" in (tmp_path / "r.html").read_text()) == ([], False)
    assert "no video" in o2exp("export", "--mission", folder, "--format", "video", "--out", tmp_path / "v")[2]


def test_100_000_sightings_take_little_memory(o2exp, mission, tmp_path):
    numbers, called_classes = range(1000, 101_000), listing(o2exp, mission)
    with closing(sqlite3.connect(mission / "mission.sqlite")) as db, db:
        rows = [
            {"n": n, "ns": START_NS + n * 10**8, "class": (0, -2, -1)[n % 3] % len(called_classes)}
            for n in numbers
        ]
        for insert in (
            "frames (id, recording, stamp_ns, east, north) VALUES (:n, 1, :ns, :n % 317, :n % 211)",
            "detections (frame, number, frames, track) VALUES (:n, 0, 1, :n)",
            "tracks (id, recording, first_stamp_ns, seconds, weight, frame) VALUES (:n, 1, :ns, 1, 1, :n)",
            "evidence VALUES (:n, :class, 1)",
        ):
            db.executemany(f"INSERT INTO {insert}", rows)
        db.execute("UPDATE recordings SET end_ns = :ns", rows[-1])
    assert o2exp("report", "--mission", mission, "--out", tmp_path / "r.html")[0] == 0
    client = create_app(mission, Address("127.0.0.1", 80), partial(review, mission)).test_client()
    tracemalloc.start()
    cards = client.get("/api/mission").json["classes"]
    assert o2exp("report", "--mission", mission, "--out", tmp_path / "r.html")[0] == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(card["count"] for card in cards) > 100_000
    assert peak < 8e6 and (tmp_path / "r.html").stat().st_size < 1e6  # the rows alone would be 60 MB


@pytest.mark.parametrize(
    ("kind", "name"), [("coco", "set"), ("coco", "set.json"), ("yolo", "set"), ("csv", "a.csv")]
)
def test_an_export_to_a_full_disk_names_it_and_leaves_nothing(o2exp, survey, small_disk, kind, name):
    fill(small_disk, leave=4096 if kind == "csv" else 200_000)
    status, _, error = o2exp("export", "--mission", survey[0], "--format", kind, "--out", small_disk / name)
    assert (status, f"{small_disk}/{name[:1]}" in error, "No space left" in error) == (2, True, True)
    assert [path.name for path in small_disk.iterdir()] == ["filler"]
