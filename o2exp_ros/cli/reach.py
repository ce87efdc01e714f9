"""Reviewing a mission: directly, or during a dive through its writer's service."""

from collections.abc import Sequence
from pathlib import Path

from o2exp_ros.config.settings import SampleSettings
from o2exp_ros.mission.actions import act
from o2exp_ros.mission.creation import BusyError
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.writer import MissionWriter


def review(folder: Path, action: str, arguments: Sequence[str]) -> str:
    with Mission(folder) as mission:  # so that a mistyped folder does not become a new mission
        namespace, domain = mission.fact("namespace"), mission.fact("domain")
    try:
        with MissionWriter(folder, None, SampleSettings()) as writer:
            return act(writer, action, arguments)
    except BusyError as busy:
        if not namespace:
            raise
        from o2exp_ros.ros.review_client import review_live

        if (words := review_live(namespace, int(domain), folder, action, arguments)) is None:
            raise busy from None
        return words
