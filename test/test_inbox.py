import time

import rclpy
from rclpy.duration import Duration
from std_msgs.msg import Int32

from o2exp_ros.nodes.base import QUEUED
from o2exp_ros.nodes.inbox import Freshest, inbox, waiting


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
    assert [message.data for message, _ in taken] == [0, 1, 2, 3, 4]
    assert all(10**8 <= waited_ns < 10**12 for _, waited_ns in taken)
    assert not list(waiting(box))


def test_a_short_burst_is_served_whole_and_a_standing_queue_is_skipped(watcher):
    served = []
    Freshest(watcher.node, Int32, "numbers", lambda message: served.append(message.data), QUEUED)
    deliver(watcher, range(9), 0.1)
    watcher.until(lambda: 8 in served)
    assert served == [0, 1, 8]
    deliver(watcher, [9], 0.1)
    watcher.until(lambda: 9 in served)
    assert served == [0, 1, 8, 9]
