"""Reviewing a mission: directly, or during a dive through its writer's service."""

from pathlib import Path

from o2exp_ros.mission.actions import Request, act
from o2exp_ros.mission.creation import BusyError
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.writer import MissionWriter


def review(folder: Path, request: Request) -> str:
    with Mission(folder) as mission:  # so that a mistyped folder does not become a new mission
        namespace, domain = mission.fact("namespace"), mission.fact("domain")
    try:
        with MissionWriter(folder) as writer:
            return act(writer, request)
    except BusyError as busy:
        if not namespace:
            raise
        from o2exp_ros.ros.review_client import review_live

        if (words := review_live(namespace, int(domain), folder, request)) is None:
            raise busy from None
        return words
