"""Bad input gets one line that names it, and leaves everything as it was."""

import numpy as np
import pytest
from scenes import write_folder

from o2exp_ros.mission.writer import MissionWriter
from o2exp_ros.modelfile import SHIPPED_MODEL
from o2exp_ros.settings import SampleSettings


@pytest.fixture
def refused(o2exp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "good", [np.zeros((40, 60, 3), np.uint8)])
    (tmp_path / "empty").touch()
    (tmp_path / "garbage").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "cut").write_bytes(SHIPPED_MODEL.read_bytes()[:100_000])

    def check(culprit, *arguments):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        status, _, error = o2exp(*arguments)
        assert (status, error.count("\n")) == (2, 1)
        assert culprit in error
        assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before

    return check


@pytest.mark.parametrize("bad", ["missing", "empty", "garbage", "cut"])
@pytest.mark.parametrize("command", [["explore"], ["demo"], ["live", "--source"]])
def test_a_dive_does_not_start(refused, command, bad):
    refused(bad, *command, bad, "--mission", "mission")
    refused(bad, *command, "good", "--mission", "mission", "--model", bad)
    refused(bad, *command, "good", "--mission", "mission", "--config", bad)


@pytest.mark.parametrize("bad", ["missing", "empty", "garbage"])
def test_the_other_commands(refused, bad):
    refused(bad, "detect", bad, "--out", "out.json")
    refused(bad, "detect", "good", "--out", "out.json", "--model", bad)
    refused(bad, "detect", "good", "--out", "out.json", "--mission", bad)
    refused(bad, "detect", "good", "--out", f"{bad}/out.json")
    refused(bad, "classes", "--mission", bad)
    refused(bad, "train", bad, "--out", "model")


def test_what_exists_is_not_written_over(refused, tmp_path):
    MissionWriter(tmp_path / "mission", None, SampleSettings()).close()
    refused("garbage", "explore", "garbage", "--mission", "mission")
    refused("already a mission", "demo", "--mission", "mission")
    refused("not a mission", "explore", "good", "--mission", "good")
    refused("frame0.jpg", "detect", "good", "--out", "good/frame0.jpg")
    (tmp_path / "mission" / "mission.sqlite").write_text("not a database, " * 99)
    refused("mission.sqlite", "explore", "good", "--mission", "mission")


def test_bad_ros_names_and_urls(refused):
    refused("9lives", "live", "--source", "good", "--namespace", "9lives")
    refused("topic:a b", "live", "--source", "topic:a b")
    refused("udp://", "live", "--source", "udp://127.0.0.1")
