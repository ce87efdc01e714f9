"""Subscriptions whose queues are read directly: to spare the executor's millisecond a turn, or to skip."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

_LATE_NS = 33_000_000
_WATCHED = 6  # messages
_WARY = 15  # messages after a skip, among which one late one is enough for the next


class _Unserved(MutuallyExclusiveCallbackGroup):
    def can_execute(self, _: Any) -> bool:
        return False


def inbox(node: Node, kind: Any, topic: str, qos: QoSProfile) -> Subscription:
    """A subscription that never wakes its node. Its messages wait for `waiting`."""
    return node.create_subscription(kind, topic, lambda _: None, qos, callback_group=_Unserved())


def _waited_ns(info: Mapping[str, Any]) -> int:
    """Since it was sent, from this host. Cyclone DDS stamps a message's receipt only when it is taken."""
    return max(0, time.time_ns() - int(info["source_timestamp"]))


def waiting(subscription: Subscription) -> Iterator[Any]:
    """Takes the messages that have come, oldest first."""
    while True:
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, False)
        if taken is None:
            return
        yield taken[0]


class Backlog:
    """Judges a queue by how long its messages have waited. One that does not drain only adds delay."""

    def __init__(self) -> None:
        self._waits: deque[int] = deque([0] * _WATCHED, _WATCHED)
        self._wary = 0

    def is_standing(self, waited_ns: int) -> bool:
        """Call it with each message that is served."""
        self._waits.append(waited_ns)
        growing = min(self._waits) > _LATE_NS and waited_ns >= self._waits[0]
        standing = growing or (self._wary > 0 and waited_ns > _LATE_NS)
        self._wary = _WARY if standing else self._wary - 1
        return standing


class LatestSubscription:
    """A subscription that catches up after a stall, but skips to the newest message when it cannot."""

    def __init__(
        self, node: Node, kind: Any, topic: str, callback: Callable[[Any], None], qos: QoSProfile
    ) -> None:
        self.hurried = False  # if so, it never tries to catch up
        self._callback, self._backlog = callback, Backlog()
        self._subscription = node.create_subscription(kind, topic, self._serve, qos)

    def _serve(self, message: Any, info: Any) -> None:
        skipping = self._backlog.is_standing(_waited_ns(info)) or self.hurried
        newer = list(waiting(self._subscription)) if skipping else []
        self._callback([message, *newer][-1])
