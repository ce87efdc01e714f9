"""Earlier formats, copies, damage and awkward disks."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.mission.animals import Scope, count_table
from o2exp_ros.mission.backup import back_up
from o2exp_ros.mission.database import DATABASE, marked_in_use
from o2exp_ros.mission.reader import Mission, frame_path
from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.structures.classes import UNKNOWN
from support.disks import fill
from support.graphs import O2EXP
from support.missions import (
    JPEG,
    decide,
    keyframe,
    listing,
    observation,
    old_mission,
    read_csv,
    record,
    tracks_by_class,
    writer,
)

formats = pytest.mark.parametrize("number", [1, 2])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def figures(mission):
    scopes = [Scope(), *(Scope(t.recording, t.start_ns, t.end_ns) for t in mission.review().transects)]
    counts = [[(count.tracks, count.max_n) for count in row] for row in count_table(mission, scopes)]
    samples = mission.snapshot().samples
    return [info.name for info in mission.classes()], counts, samples.labels.tolist(), samples.roles.tolist()


# As each format's release gave them, but that a transect's MaxN is now of its own tracks.
FIGURES = {
    1: (["海胆", "novel_1"], [[(1, None), (1, None)]], [1, UNKNOWN, UNKNOWN], [0, 0, 1]),
    2: (
        ["海胆", "scallop"],
        [[(2, 2), (2, 2)], [(1, 1), (0, 0)]],
        [1, 1, UNKNOWN, UNKNOWN, 1, UNKNOWN],
        [0, 0, 0, 1, 0, 2],
    ),
}


@formats
def test_an_earlier_format_is_read_as_it_is_and_can_be_reviewed_and_continued(o2exp, tmp_path, number):
    before = contents(folder := old_mission(tmp_path / "old", number))
    with Mission(folder) as mission:
        assert figures(mission) == FIGURES[number]
        assert mission.newest_model().arrays["b"] == 2
    assert o2exp("report", "--mission", folder, "--out", tmp_path / "r.html")[0] == 0
    assert "data:image/jpeg" in (tmp_path / "r.html").read_text()
    assert contents(folder) == before
    with MissionWriter(folder) as mission:
        decide(mission, "approve", "海胆")
    with MissionWriter(folder) as mission:
        assert (mission.value("PRAGMA user_version"), figures(mission)) == (3, FIGURES[number])
        track, newest = mission.first_free_track(), mission.snapshot().samples.ids.max()
        record(
            mission,
            replace(observation(0, {track: 0}), keyframe=keyframe(7, [track])),
            observation(1, {99: 0}, lineage=b"ab"),
        )
        assert [(count.tracks, count.max_n) for count in count_table(mission, [Scope(2)])[0]] == [
            (1, 1),
            (0, 0),
        ]
        assert mission.snapshot().samples.ids.max() == newest + 2


def test_format_2_keeps_its_places_sites_and_decisions(o2exp, tmp_path):
    folder = old_mission(tmp_path / "old", 2)
    assert o2exp("export", "--mission", folder, "--format", "csv", "--out", tmp_path / "a.csv")[0] == 0
    names = (
        "track",
        "site",
        "transect",
        "time_utc",
        "elapsed_s",
        "seabed_depth_m",
        "vehicle_east_m",
        "box_left_px",
    )
    assert [read_csv(tmp_path / "a.csv")[-1][name] for name in names] == [
        "4",
        "North reef",
        "T1",
        "2026-05-04T17:15:43.000Z",
        "2.0",
        "12.0",
        "5.0",
        "",
    ]
    assert o2exp("undo", "--mission", folder)[1] == "Undid: removed sample 6\n"
    assert listing(o2exp, folder)["海胆"] == (3, 3)


@formats
def test_a_command_that_is_refused_migrates_nothing(o2exp, tmp_path, number):
    before = contents(folder := old_mission(tmp_path / "old", number))
    for words in (
        ("rename", "crab", "x"),
        ("remove", "77"),
        ("transect", "end"),
        ("explore", tmp_path / "missing"),
    ):
        assert o2exp(*words, "--mission", folder)[0] == 2
        assert contents(folder) == before


@pytest.fixture
def diving(tmp_path):
    with writer(tmp_path) as mission:
        record(mission, *(replace(observation(n, {n: 0}), keyframe=keyframe(n, [n])) for n in range(1, 60)))
        yield mission


def test_a_copy_made_during_a_dive_says_so_and_is_refused_if_it_is_damaged(
    diving, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr("o2exp_ros.mission.database._ALWAYS_CHECKED_BYTES", 0)  # as if it were large
    diving.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    earlier, page = (
        subprocess.check_output(["cat", diving.folder / DATABASE]),
        diving.value("PRAGMA page_size"),
    )
    subprocess.run(["cp", "-r", diving.folder, tmp_path / "sound"], check=True)
    Mission(diving.folder).close()
    assert not caplog.text
    with Mission(tmp_path / "sound") as copy:
        assert (tracks_by_class(copy), "copied while it was in use" in caplog.text) == ([59], True)

    record(diving, *(observation(n, {n: 0}) for n in range(60, 400)))
    diving.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    subprocess.run(["cp", "-r", diving.folder, tmp_path / "torn"], check=True)
    with (tmp_path / "torn" / DATABASE).open("r+b") as file:  # cp had read this much before that commit
        file.write(earlier[: len(earlier) // page // 2 * page])
    for opening in (Mission, MissionWriter):
        with pytest.raises(InputError, match=r"torn/mission\.sqlite: the mission is damaged .*o2exp backup"):
            opening(tmp_path / "torn")


def test_backups_made_while_it_is_written_are_sound(diving, tmp_path, caplog):
    (diving.folder / "video").mkdir()
    (diving.folder / "video/part.ts").write_bytes(b"video")
    diving.samples.settings = SampleSettings(capacity=10)
    for name in "abc":
        with subprocess.Popen(
            [*O2EXP, "backup", "--mission", diving.folder, "--out", tmp_path / name]
        ) as backup:
            while backup.poll() is None:
                number = diving.first_free_track()
                record(diving, replace(observation(number, {number: 0}), keyframe=keyframe(number, [number])))
        with Mission(tmp_path / name) as copy:
            assert tracks_by_class(copy) == [copy.value("SELECT count(*) FROM frames")] and copy.model(0)
            assert set(copy.frames(keyframes := copy.snapshot().samples.keyframes)) == set(keyframes)
        assert (tmp_path / name / "video/part.ts").read_bytes() == b"video"
    assert not caplog.text
    for target, cause in (
        (diving.folder / "copy", "inside the mission"),
        (tmp_path / "a", "not an empty folder"),
    ):
        with pytest.raises(InputError, match=cause):
            back_up(diving.folder, target)


KILLED_IN_A_WRITE = """import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("INSERT INTO facts VALUES ('kept', 'yes')")
db.executescript('''PRAGMA cache_size = 1; BEGIN; DELETE FROM tracks;
                    INSERT INTO facts VALUES ('lost', zeroblob(300000));''')
os._exit(0)"""


@pytest.mark.parametrize("journal", ["journal", "wal", None])
def test_a_mission_opens_from_a_read_only_disk_whatever_its_writer_left(small_disk, journal):
    folder = old_mission(small_disk / "old", 2)
    if journal != "journal":
        with MissionWriter(folder) as mission:
            decide(mission, "approve", "海胆")
    if journal:
        subprocess.run([sys.executable, "-c", KILLED_IN_A_WRITE, folder / DATABASE], check=True)
        assert (folder / f"{DATABASE}-{journal}").stat().st_size
        (folder / f"{DATABASE}-shm").unlink(missing_ok=True)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    with Mission(folder) as mission:
        assert (figures(mission), mission.fact("kept"), mission.fact("lost")) == (
            FIGURES[2],
            "yes" * bool(journal),
            "",
        )


def test_a_full_disk_is_named_and_loses_nothing_that_was_stored(small_disk):
    with writer(small_disk) as mission:
        assert mission.value("PRAGMA synchronous") >= 2  # FULL: each commit is synced
        record(mission, observation(0, {1: 0}))
        fill(small_disk)
        with pytest.raises(OSError, match=r"full.*mission\.sqlite"):
            record(mission, observation(1, {2: 0}))
        with pytest.raises(OSError, match=r"No space.*frames/000001\.jpg"):
            write_atomically(frame_path(mission.folder, 1), JPEG)
        (small_disk / "filler").unlink()
        record(mission, observation(2, {3: 0}))
    fill(small_disk)
    with Mission(mission.folder) as reader:
        assert tracks_by_class(reader) == [2]


def test_damage_is_found_after_a_crash_and_is_not_backed_up(tmp_path):
    folder = old_mission(tmp_path / "old", 2)
    with (folder / DATABASE).open("r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(bytes(4096))
    with marked_in_use(folder), pytest.raises(InputError, match="is damaged"):
        back_up(folder, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
