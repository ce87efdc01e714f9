"""The real graph in real processes, a simulated vehicle for it, and a node that watches and drives it."""

import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from o2exp_ros import msg
from o2exp_ros.ros.graph_node import LATCHED, QUEUED
from o2exp_ros.sim.autopilot import Autopilot
from o2exp_ros.sim.rtp import RtpSender
from o2exp_ros.sim.seabed import Seabed
from o2exp_ros.sim.vehicle import FPS, free_ports

O2EXP = [sys.executable, "-c", "from o2exp_ros.cli.main import main; main()"]
HANG_S = int(
    os.environ.get("O2EXP_HANG_S", "400")
)  # not a speed limit: it only ends a test that would never finish


class Watcher:
    """Keeps what the graph publishes, in the order of arrival."""

    def __init__(self, namespace="o2exp"):
        self.node, self.heard, self.on = rclpy.create_node("watcher", namespace=namespace), [], {}
        self.statuses = {}
        self.listen(Detection2DArray, "detections", QUEUED)
        self.listen(msg.UpdateStatus, "update_status", LATCHED)
        self.listen(msg.ClassList, "classes", LATCHED)
        self.node.create_subscription(
            DiagnosticArray,
            "/diagnostics",
            lambda a: self.statuses.update({s.name: s for s in a.status}),
            QUEUED,
        )

    def listen(self, kind, topic, qos=QUEUED):
        """Returns the list that fills with this topic's messages."""
        own = self.on.setdefault(topic, [])
        self.node.create_subscription(kind, topic, lambda m: (own.append(m), self.heard.append(m)), qos)
        return own

    def of(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    def states(self):
        return [status.state for status in self.of(msg.UpdateStatus)]

    def names(self):
        return {
            d.results[0].hypothesis.class_id for array in self.of(Detection2DArray) for d in array.detections
        }

    def until(self, condition, meanwhile=lambda: None):
        deadline = time.monotonic() + HANG_S
        while not condition():
            assert time.monotonic() < deadline, {
                name: status.message for name, status in self.statuses.items()
            }
            meanwhile()
            rclpy.spin_once(self.node, timeout_sec=0.1)

    def until_said(self, node, words):
        """Waits for a node's diagnostics to say so from now on, and gives that status."""
        name = f"{self.node.get_namespace()}/{node}"
        self.statuses.pop(name, None)
        self.until(lambda: name in self.statuses and words in self.statuses[name].message)
        return self.statuses[name]

    def frames(self, count, topic="detections"):
        """Waits for the detections of so many frames that are taken from now on."""
        arrays, start_ns = self.on[topic], time.time_ns()

        def fresh():
            return [
                a for a in arrays[-count:] if a.header.stamp.sec * 10**9 + a.header.stamp.nanosec > start_ns
            ]

        self.until(lambda: len(fresh()) == count)
        return fresh()

    def call(self, kind, service, **fields):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        answer = client.call_async(kind.Request(**fields))
        self.until(answer.done)
        self.node.destroy_client(client)
        return answer.result()

    def set(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def update_now(self):
        return self.call(Trigger, "update_now").success

    def update(self):
        """Asks for one, and gives its outcome."""
        statuses = self.on["update_status"]
        self.until(lambda: statuses and statuses[-1].state != "running")
        known = len(statuses)
        assert self.update_now()
        self.until(lambda: any(s.state not in ("idle", "running") for s in statuses[known:]))
        return next(s for s in statuses[known:] if s.state not in ("idle", "running"))


class Vehicle:
    """Flies while it is open. Its attributes can be changed meanwhile."""

    def __init__(self, kinds=("echinus", "sponge"), seed=4):
        self.ports, self.autopilot, self.seabed = free_ports(2), Autopilot(), Seabed(seed)
        self.video_port, self.seabed.kinds, self.filming, self.garbled = self.ports[0], kinds, True, False
        self.hovering = False
        self.link = socket.socket(type=socket.SOCK_DGRAM)
        self.link.bind(("127.0.0.1", 0))
        self.options = (
            "--source",
            "udp://127.0.0.1:{}".format(*self.ports),
            "--mavlink",
            "udp://127.0.0.1:{1}".format(*self.ports),
        )
        self._landed, self._thread = threading.Event(), threading.Thread(target=self._fly)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._landed.set()
        self._thread.join()
        self.link.close()

    def _fly(self):
        start, seconds = time.monotonic(), 0
        while not self._landed.is_set():
            with RtpSender(*(setup := (self.video_port, self.seabed.size_wh)), FPS) as camera:
                while setup == (self.video_port, self.seabed.size_wh) and not self._landed.wait(
                    (start - time.monotonic()) % (1 / FPS)
                ):
                    seconds += 0 if self.hovering else 1 / FPS
                    datagram = os.urandom(300) if self.garbled else self.autopilot.datagram(seconds)
                    self.link.sendto(datagram, ("127.0.0.1", self.ports[1]))
                    if self.filming:
                        self.view = self.seabed.view(seconds)
                        if self.view.bgr.shape[1::-1] == setup[1]:
                            camera.send(self.view.bgr)


@contextmanager
def live(*arguments, inside=(), **environment):
    # Tests that were started in the background would hand on an ignored Ctrl-C.
    command = [*inside, "env", "--default-signal=INT", *O2EXP, "live", *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def children(process):
    found = {}
    for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
        with suppress(OSError, IndexError):  # it has just ended, or not begun
            found[Path(f"/proc/{pid}/cmdline").read_text().split("\0")[3].rpartition(".")[2]] = int(pid)
    return found


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def ask(mission, query):
    """The first row."""
    with closing(sqlite3.connect(mission / "mission.sqlite", timeout=HANG_S)) as db:
        return db.execute(query).fetchone()


def waiting_tracks(mission):
    return ask(mission, "SELECT count(DISTINCT track) FROM samples WHERE role = 0 AND class IS NULL")[0]
