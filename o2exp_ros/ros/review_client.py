"""Calling a live graph's `review` service from outside it."""

from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor

import o2exp_ros.srv as srv
from o2exp_ros.config.errors import InputError
from o2exp_ros.mission.actions import Request
from o2exp_ros.ros.conversions import review_request
from o2exp_ros.sources.files import as_unicode

_DISCOVERY_S, _ANSWER_S = 10.0, 30.0


def review_live(namespace: str, domain: int, folder: Path, request: Request) -> str | None:
    """None if no graph runs there."""
    context = rclpy.Context()
    context.init(args=[], domain_id=domain)
    node, executor = (
        rclpy.create_node("_o2exp_review", namespace=namespace, context=context),
        SingleThreadedExecutor(context=context),
    )
    try:
        client = node.create_client(srv.Review, "review")
        if not client.wait_for_service(_DISCOVERY_S):
            return None
        answer = client.call_async(review_request(request, as_unicode(str(folder.resolve()))))
        rclpy.spin_until_future_complete(node, answer, executor, _ANSWER_S)
        if not answer.done():
            raise InputError(
                f"{namespace}/review did not answer; see `o2exp classes` for whether it was done"
            )
        if answer.result().error:
            raise InputError(answer.result().error)
        return str(answer.result().message)
    finally:
        executor.shutdown()
        node.destroy_node()
        context.shutdown()
