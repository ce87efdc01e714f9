import time

import rclpy
from hypothesis import given
from hypothesis import strategies as st
from rclpy.duration import Duration
from std_msgs.msg import Int32

from o2exp_ros.ros.graph_node import QUEUED
from o2exp_ros.ros.subscriptions import Backlog, LatestSubscription, inbox, waiting


def deliver(watcher, numbers, waited_s):
    publisher = watcher.node.create_publisher(Int32, "numbers", QUEUED)
    watcher.until(publisher.get_subscription_count)
    for number in numbers:
        publisher.publish(Int32(data=number))
    assert publisher.wait_for_all_acked(Duration(seconds=60))
    time.sleep(waited_s)


def test_an_inbox_keeps_its_messages_in_order_while_the_node_spins(watcher):
    box = inbox(watcher.node, Int32, "numbers", QUEUED)
    deliver(watcher, range(5), 0.1)
    for _ in range(5):
        rclpy.spin_once(watcher.node, timeout_sec=0.01)
    taken = list(waiting(box))
    assert [message.data for message in taken] == [0, 1, 2, 3, 4]
    assert not list(waiting(box))


def test_a_standing_queue_is_skipped_but_never_its_newest_message(watcher):
    served = []

    def slowly(message):
        served.append(message.data)
        time.sleep(0.05)

    LatestSubscription(watcher.node, Int32, "numbers", slowly, QUEUED)
    deliver(watcher, range(20), 0.1)
    watcher.until(lambda: 19 in served)
    assert served[:5] == [0, 1, 2, 3, 4] and len(served) < 20
    deliver(watcher, [20], 0.1)
    watcher.until(lambda: 20 in served)


def test_in_a_hurry_only_the_newest_is_served(watcher):
    served = []
    LatestSubscription(watcher.node, Int32, "numbers", served.append, QUEUED).hurried = True
    deliver(watcher, range(3), 0)
    watcher.until(lambda: served)
    assert served == [Int32(data=2)]


def served_waits(work_ms, stall_ms=0):
    """Of 300 frames that come every 33 ms, the wait of each that is served."""
    backlog, now, frame, waits = Backlog(), stall_ms, 0, []
    while frame < 300:
        now = max(now, 33 * frame)
        if backlog.is_standing((now - 33 * frame) * 10**6):
            frame = now // 33
        waits.append(now - 33 * frame)
        now, frame = now + work_ms, frame + 1
    return waits


@given(st.integers(1, 32), st.integers(0, 1000))
def test_a_detector_that_is_fast_enough_loses_nothing_to_a_stall(work_ms, stall_ms):
    assert len(served_waits(work_ms, stall_ms)) == 300


@given(st.integers(36, 200))
def test_one_that_is_too_slow_soon_sees_only_fresh_frames(work_ms):
    assert max(served_waits(work_ms)[20:]) <= 33
