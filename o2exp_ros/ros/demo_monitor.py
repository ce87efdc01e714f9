"""A node that watches the graph from outside, as RViz would. The demo reports through it."""

import threading
from queue import SimpleQueue
from typing import Self

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

import o2exp_ros.msg as msg
from o2exp_ros.ros.conversions import drawable, nanoseconds, read_classes
from o2exp_ros.ros.graph_node import LATCHED, QUEUED
from o2exp_ros.sources.ros_image import image_to_bgr
from o2exp_ros.structures.classes import ClassInfo, label_names


class DemoMonitor:
    """While open, it queues what the graph publishes."""

    def __init__(self, namespace: str) -> None:
        self.pictures: SimpleQueue[tuple[int, np.ndarray]] = SimpleQueue()  # stamp, annotated picture
        # Stamp, boxes in shares of the picture's width, and names.
        self.sightings: SimpleQueue[tuple[int, np.ndarray, list[str]]] = SimpleQueue()
        self._width = 0
        self.updates: SimpleQueue[msg.UpdateStatus] = SimpleQueue()
        self._classes: tuple[ClassInfo, ...] = ()
        self._context = rclpy.Context()
        self._context.init(args=[])
        node = self._node = rclpy.create_node("demo", namespace=namespace, context=self._context)
        node.create_subscription(Image, "image_annotated", self._on_picture, QUEUED)
        node.create_subscription(msg.Boxes, "boxes", self._on_detections, QUEUED)
        node.create_subscription(msg.ClassList, "classes", self._on_classes, LATCHED)
        node.create_subscription(msg.UpdateStatus, "update_status", self.updates.put, QUEUED)
        self._update_now = node.create_client(Trigger, "update_now")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._spin, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._node.destroy_node()
        self._context.shutdown()

    def ready(self) -> bool:
        """Whether the detector and the trainer are up."""
        return bool(self._node.count_publishers("detections") and self._update_now.service_is_ready())

    def ask_for_update(self) -> None:
        self._update_now.call_async(Trigger.Request())

    def _spin(self) -> None:
        executor = SingleThreadedExecutor(context=self._context)
        executor.add_node(self._node)
        while not self._closing.is_set():
            executor.spin_once(0.1)
        executor.shutdown()

    def _on_classes(self, message: msg.ClassList) -> None:
        self._classes = read_classes(message)

    def _on_picture(self, message: Image) -> None:
        self._width = message.width
        self.pictures.put((nanoseconds(message.header.stamp), image_to_bgr(message)))

    def _on_detections(self, message: msg.Boxes) -> None:
        found, names = drawable(message, self._classes), label_names(self._classes)
        if self._width:
            called = [names[label] for label in found.labels]
            self.sightings.put((nanoseconds(message.header.stamp), found.xyxy / self._width, called))
