"""Subscriptions whose queues are read directly: to spare the executor's millisecond a turn, or to skip."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

_LATE_NS = 33_000_000
_CATCHING_UP = 2  # late messages in a row


class _Unserved(MutuallyExclusiveCallbackGroup):
    def can_execute(self, _: Any) -> bool:
        return False


def inbox(node: Node, kind: Any, topic: str, qos: QoSProfile) -> Subscription:
    """A subscription that never wakes its node. Its messages wait for `waiting`."""
    return node.create_subscription(kind, topic, lambda _: None, qos, callback_group=_Unserved())


def _waited_ns(info: Mapping[str, Any]) -> int:
    """Since the message reached this process."""
    return max(0, time.time_ns() - int(info["received_timestamp"]))


def waiting(subscription: Subscription) -> Iterator[tuple[Any, int]]:
    """Takes the messages that have come, oldest first, each with the nanoseconds that it has waited."""
    while True:
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, False)
        if taken is None:
            return
        yield taken[0], _waited_ns(taken[1])


class Freshest:
    """Serves a burst whole. A queue that does not drain only adds delay, so then it skips to the newest."""

    def __init__(
        self, node: Node, kind: Any, topic: str, callback: Callable[[Any], None], qos: QoSProfile
    ) -> None:
        self._callback, self._late = callback, 0
        self._subscription = node.create_subscription(kind, topic, self._serve, qos)

    def _serve(self, message: Any, info: Any) -> None:
        self._late = self._late + 1 if _waited_ns(info) > _LATE_NS else 0
        newer = [newer for newer, _ in waiting(self._subscription)] if self._late > _CATCHING_UP else []
        self._callback([message, *newer][-1])
