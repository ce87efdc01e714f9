"""The faults of docs/faults.md, on the real graph. It runs only when it is named."""

import hashlib
import os
import random
import resource
import shutil
import signal
import socket
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from o2exp_ros.mission.reader import Mission, frame_path
from o2exp_ros.ros.graph_node import ERROR, OK
from o2exp_ros.ros.names import SECTIONS
from o2exp_ros.sources.recording import open_recording
from o2exp_ros.sources.tlog import read_tlog
from support.disks import fill, mounted
from support.graphs import Vehicle, alive, ask, children, live, waiting_tracks

ROUNDS = 50
# Updates are short and never held back, so that many are stored.
HASTY = "learn: {steps: 6, frames: 4, copies: 4, most_forgetting: 1, least_recall: 0}\nkeep: {reserve: 0.02}"


class Dive:
    def __init__(self, watcher, vehicle, mission, config):
        self.watcher, self.vehicle, self.mission, self._running = watcher, vehicle, mission, ExitStack()
        self._options = (*vehicle.options, "--mission", mission, "--config", config, "--record")

    def start(self):
        self.process = self._running.enter_context(live(*self._options, "--log-level", "warn"))

    def stop(self):
        self._running.close()

    def pid(self, node):
        self.watcher.until(lambda: node in children(self.process))
        return children(self.process)[node]

    def resumes(self, fault):
        """Detection, with the mission's newest model."""
        start = time.monotonic()
        self.watcher.frames(3)
        print(f"{fault}: detecting after {time.monotonic() - start:.0f} s", flush=True)
        self.watcher.until_said("detector", "model ")
        status = self.watcher.statuses
        self.watcher.until(lambda: f"model {self.version()} on" in status["/o2exp/detector"].message)

    def version(self):
        return ask(self.mission, "SELECT max(version) FROM models")[0]

    def gather(self):
        self.watcher.until(lambda: waiting_tracks(self.mission) >= 9)

    def stored(self):
        """All that must never be lost, after a check that it is sound."""
        with (
            Mission(self.mission) as opened,
            closing(sqlite3.connect(self.mission / "mission.sqlite", timeout=30)) as db,
        ):
            assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            opened.newest_model()
            assert db.execute("SELECT id FROM tracks EXCEPT SELECT track FROM crops").fetchall() == []
            learned = "SELECT k.id, sha256 FROM keyframes k JOIN samples ON keyframe = k.id WHERE class"
            for keyframe, digest in db.execute(learned).fetchall():
                if (path := frame_path(self.mission, keyframe)).exists():
                    assert hashlib.sha256(path.read_bytes()).hexdigest() == digest
                else:  # an update has dropped it just now
                    assert not db.execute(
                        "SELECT stored FROM keyframes WHERE id = ?", (keyframe,)
                    ).fetchone()[0]
            rows = """SELECT 'model', sha256 FROM models UNION SELECT 'track', id FROM tracks
                      UNION SELECT 'crop', track FROM crops UNION SELECT 'named', track FROM assignments"""
            files = [path for kind in ("ts", "tlog", "mcap") for path in self.mission.rglob(f"*.{kind}")]
            return dict.fromkeys(db.execute(rows).fetchall(), 0) | {
                path: path.stat().st_size for path in files
            }

    def has_kept(self, before):
        now = self.stored()
        assert all(now.get(key, -1) >= size for key, size in before.items())


@pytest.fixture
def folder(tmp_path, request):
    if "disk" not in request.node.name:
        yield tmp_path
        return
    with mounted(tmp_path / "disk", 200) as disk:
        yield disk


@pytest.fixture
def dive(watcher, folder, tmp_path):
    (tmp_path / "hasty.yaml").write_text(HASTY)
    with Vehicle() as vehicle:
        dive = Dive(watcher, vehicle, folder / "mission", tmp_path / "hasty.yaml")
        dive.start()
        try:
            dive.resumes("start")
            yield dive
        finally:
            dive.stop()


def wait_for_a_write(dive, of_a_model):
    """Returns as soon as a model, or the database's log, is being written."""
    statuses, deadline = dive.watcher.on["update_status"], time.monotonic() + 30
    written = (log := dive.mission / "mission.sqlite-wal").stat().st_mtime_ns
    while not (
        any(dive.mission.glob("models/.*.partial")) if of_a_model else log.stat().st_mtime_ns != written
    ):
        if time.monotonic() > deadline:
            return statuses[-1].message
    return "in a write"


def test_kills(dive):
    rng, victims = random.Random(0), [*SECTIONS, "everything", "sample_buffer"]
    dive.gather()
    for number in range(ROUNDS):
        victim, moment = victims[number % len(victims)], ("at random", "in an update", "write")[number % 3]
        before, pids = dive.stored(), [dive.pid(node) for node in SECTIONS if victim in (node, "everything")]
        if moment != "at random":
            dive.watcher.update_now()
        if moment == "write":
            storing = (
                victim in ("sample_buffer", "everything") and number % 2 and waiting_tracks(dive.mission) >= 9
            )
            moment = wait_for_a_write(dive, storing)
        else:
            time.sleep(rng.uniform(0, 2))
        for pid in [dive.process.pid] * (victim == "everything") + pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        dive.watcher.until(lambda: not any(map(alive, pids)))  # noqa: B023
        if victim == "everything":
            dive.stop()
            dive.start()
        dive.resumes(f"{number + 1}: {victim} killed {moment}")
        for node in SECTIONS if victim == "everything" else [victim]:
            dive.watcher.until_said(node, "")
        dive.has_kept(before)
    dive.gather()
    assert dive.watcher.update().state in ("learned", "nothing")
    dive.stop()
    frames = [sum(1 for _ in open_recording(dive.mission / part)) for part in ("video", "bags")]
    states = len(read_tlog(dive.mission / "mavlink").stamps)
    print(
        f"{dive.version()} updates were stored; video and bags hold {frames} frames, the logs {states} states"
    )
    assert min(dive.version(), *frames, states) > 0


def test_a_hung_node(dive):
    os.kill(pid := dive.pid("detector"), signal.SIGSTOP)
    time.sleep(35)
    os.kill(pid, signal.SIGCONT)
    dive.watcher.until(lambda: not alive(pid))
    dive.resumes("the detector hangs")


def test_video_faults(dive):
    vehicle, watcher = dive.vehicle, dive.watcher
    vehicle.filming = False
    assert "BlueOS" in watcher.until_said("camera_ingest", f"no video from {vehicle.options[1]}").message
    vehicle.filming = True
    dive.resumes("the video stops and restarts")
    vehicle.seabed.size_wh = (960, 720)
    watcher.until(lambda: any(d.bbox.center.position.y > 340 for d in watcher.frames(1)[0].detections))
    dive.resumes("the video changes size")

    rng, done = random.Random(0), threading.Event()
    with socket.socket(type=socket.SOCK_DGRAM) as tether:
        tether.bind(("127.0.0.1", 0))
        tether.settimeout(0.2)

        def relay():
            while not done.is_set():
                with suppress(TimeoutError):
                    if (packet := tether.recv(2000)) and rng.random() > 0.05:
                        tether.sendto(packet, ("127.0.0.1", vehicle.ports[0]))

        (thread := threading.Thread(target=relay)).start()
        try:
            vehicle.video_port = tether.getsockname()[1]
            lost = watcher.until_said("camera_ingest", "packets are being lost").values[0].value
            start, arrays = time.monotonic(), watcher.frames(200)
            print(f"{lost} of packets lost: {len(arrays) / (time.monotonic() - start):.1f} of 10 frames/s")
            print(watcher.update().message)
        finally:
            vehicle.video_port = vehicle.ports[0]
            done.set()
            thread.join()
    dive.resumes("the loss ends")
    dive.stop()
    assert {frame.bgr.shape[1] for frame in open_recording(dive.mission / "video")} == {640, 960}


def test_garbage_and_busy_ports(dive):
    dive.vehicle.garbled = True
    dive.watcher.until_said("telemetry", "not a submarine's MAVLink")
    newest = "SELECT depth, max(stamp_ns) FROM frames"
    dive.watcher.until(lambda: ask(dive.mission, newest)[0] is None)
    dive.vehicle.garbled = False
    dive.watcher.until(lambda: ask(dive.mission, newest)[0] is not None)
    for node, port in zip(("camera_ingest", "telemetry"), dive.vehicle.ports, strict=True):
        os.kill(dive.pid(node), signal.SIGKILL)
        with socket.socket(type=socket.SOCK_DGRAM) as squatter:
            while not squatter.getsockname()[1]:
                with suppress(OSError):
                    squatter.bind(("127.0.0.1", port))
            assert dive.watcher.until_said(node, f"port {port} is in use").level == ERROR
        dive.watcher.until_said(node, "receiving")
        dive.resumes(f"the port of {node} comes free")


def test_a_full_disk(dive, folder):
    dive.gather()
    before, writers = dive.stored(), ("camera_ingest", "recorder", "telemetry", "sample_buffer")
    fill(folder)
    for node in writers:
        assert dive.watcher.until_said(node, "storing has stopped").level == ERROR
    dive.resumes("the disk is full")
    assert dive.watcher.update().state == "dropped"
    for node in ("sample_buffer", "detector"):
        os.kill(dive.pid(node), signal.SIGKILL)
    dive.resumes("nodes die while it is full")
    (folder / "filler").unlink()
    assert shutil.disk_usage(folder).free > 0.1e9
    dive.watcher.until(lambda: all(dive.watcher.until_said(node, "").level == OK for node in writers))
    assert dive.watcher.update().state == "learned"
    dive.has_kept(before)


def test_failed_updates_and_damaged_models(dive):
    watcher, trainer = dive.watcher, "incremental_trainer"

    def fails(fault, cause, **settings):
        for name, value in settings.items():
            assert watcher.set(trainer, f"learn.{name}", value).successful
        before, outcome = dive.stored(), watcher.update()
        print(outcome.message)
        assert (outcome.state, cause in outcome.message, dive.version()) == ("dropped", True, 0)
        dive.resumes(fault)
        dive.has_kept(before)

    dive.gather()
    fails("an update forgets", "it forgot", learning_rate=0.3, distillation=0, most_forgetting=0.08)
    pid = dive.pid(trainer)
    fails("an update hangs", "learn.timeout", learning_rate=0, neck_learning_rate=0, steps=100_000, timeout=5)
    watcher.until(lambda: dive.pid(trainer) != pid and watcher.states()[-1] == "idle")

    sound = {
        "learning_rate": 0.001,
        "neck_learning_rate": 0.05,
        "steps": 6,
        "timeout": 60,
        "most_forgetting": 1,
        "least_recall": 0,
    }
    assert all(watcher.set(trainer, f"learn.{name}", value).successful for name, value in sound.items())
    pid, limits = dive.pid(trainer), resource.getrlimit(resource.RLIMIT_AS)
    size = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()
    resource.prlimit(pid, resource.RLIMIT_AS, (size + 200_000_000, limits[1]))
    outcomes = len(watcher.states())
    assert watcher.update_now()
    watcher.until(lambda: watcher.states()[outcomes + 1 :])
    print(f"short of memory, the trainer says: {watcher.on['update_status'][-1].message}")
    assert dive.version() == 0
    dive.resumes("an update runs out of memory")
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_AS, limits)

    base = (dive.mission / "models" / "0000.safetensors").read_bytes()
    for fault, damage in (("is cut short", lambda data: data[:999]), ("is another's", lambda _: base)):
        assert watcher.update().state == "learned"
        path = max(dive.mission.glob("models/0*"))
        path.write_bytes(damage(path.read_bytes()))
        os.kill(dive.pid("detector"), signal.SIGKILL)
        dive.resumes(f"the newest model {fault}")
    assert watcher.update().new_classes == ["novel_3"]
