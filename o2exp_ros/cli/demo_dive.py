"""The demo's dive: the simulated vehicle streams, the graph works, and the monitor reports."""

import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.mission.animals import animals
from o2exp_ros.mission.reader import Mission
from o2exp_ros.ros.demo_monitor import DemoMonitor
from o2exp_ros.ros.launch_config import LaunchConfig
from o2exp_ros.ros.names import NO_MAVLINK
from o2exp_ros.ros.supervisor import Supervisor
from o2exp_ros.sim.autopilot import Autopilot
from o2exp_ros.sim.scenarios import SCENARIOS
from o2exp_ros.sim.story import Story
from o2exp_ros.sim.vehicle import at_camera_rate, free_ports, stream
from o2exp_ros.sources.recording import Recording
from o2exp_ros.survey.film import Film

_WAIT_S = 300.0


class _Reporter:
    def __init__(self, graph: Supervisor, monitor: DemoMonitor) -> None:
        self._graph, self._monitor, self._start = graph, monitor, time.monotonic()
        self.updating = False
        self.finished = self.discovered = 0

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._start:4.0f} s  {text}", flush=True)

    def follow_updates(self) -> None:
        self._graph.tend()
        while not self._monitor.updates.empty():
            status = self._monitor.updates.get()
            if status.state != status.IDLE:
                self.say(f"  {status.message}")
                self.updating = status.state == status.RUNNING
                self.finished += not self.updating
                self.discovered += len(status.new_classes)

    def wait(self, done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _WAIT_S
        while not done():
            if time.monotonic() > deadline:
                raise InputError(f"gave up waiting for {what} after {_WAIT_S:.0f} s")
            time.sleep(0.1)
            self.follow_updates()


def _play_story(
    port: int, send: Callable[[bytes], int], monitor: DemoMonitor, reporter: _Reporter, film: Film
) -> Story:
    story, autopilot, caption = Story(), Autopilot(), ""
    for _ in stream(story.pictures(), port):
        send(autopilot.datagram(story.seconds))
        reporter.follow_updates()
        story.discovered, story.updates = reporter.discovered, reporter.finished
        if story.caption != caption:
            reporter.say(caption := story.caption)
        while not monitor.sightings.empty():
            story.note(*monitor.sightings.get())
        while not monitor.pictures.empty():
            film.add(*monitor.pictures.get(), caption + " (updating)" * reporter.updating)
    print("\nWhat the graph mostly called each simulated kind. This shows the loop; it is not accuracy.")
    for number in range(len(SCENARIOS)):
        called = ", ".join(f"{kind} = {name}" for kind, name in story.usual_names(number).items())
        print(f"  Scenario {number + 1}: {called}")
    return story


def _print_survey(story: Story, folder: Path) -> None:
    with Mission(folder) as mission:
        counted = [(animal["seabed_east"], animal["seabed_north"]) for animal in animals(mission)]
    print(f"Animals counted: {len(counted)}, of {story.passed} that the vehicle passed")
    errors = 100 * story.misplacement(
        np.array([place for place in counted if None not in place]).reshape(-1, 2)
    )
    if len(errors):
        median, most = np.percentile(errors, [50, 95])
        print(f"Position error of {len(errors)} sightings: median {median:.1f} cm, 95% within {most:.1f} cm")


def _play_footage(
    footage: Recording, port: int, monitor: DemoMonitor, reporter: _Reporter, film: Film
) -> None:
    reporter.say("Streaming the footage")
    for _ in stream(at_camera_rate(footage), port):
        reporter.follow_updates()
        while not monitor.pictures.empty():
            film.add(*monitor.pictures.get(), "updating" if reporter.updating else "detecting")
    reporter.wait(lambda: not reporter.updating, "the update")
    finished = reporter.finished
    monitor.ask_for_update()
    reporter.wait(lambda: reporter.finished > finished, "the last update")


def fly(
    footage: Recording | None,
    folder: Path,
    model: Path | None,
    settings: Settings,
    namespace: str,
    console: str,
) -> Path:
    """Returns the annotated video's path."""
    (port, mavlink_port), video, story = free_ports(2), folder / "demo.mp4", None
    dive = LaunchConfig(
        source=f"udp://127.0.0.1:{port}",
        mavlink=f"udp://127.0.0.1:{mavlink_port}" if footage is None else NO_MAVLINK,
        mission=folder,
        settings=settings,
        model=model,
        namespace=namespace,
        console=console,
        log_level="error",
    )
    with ExitStack() as stack:
        graph = stack.enter_context(Supervisor(dive))
        monitor = stack.enter_context(DemoMonitor(dive.absolute_namespace))
        reporter = _Reporter(graph, monitor)
        reporter.say("Starting the graph; watch it in the console or in RViz")
        reporter.wait(monitor.ready, "the graph to start")
        film = stack.enter_context(Film(video))
        if footage is None:
            link = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            story = _play_story(
                port, lambda data: link.sendto(data, ("127.0.0.1", mavlink_port)), monitor, reporter, film
            )
        else:
            _play_footage(footage, port, monitor, reporter, film)
    if story:
        _print_survey(story, folder)
    return video
