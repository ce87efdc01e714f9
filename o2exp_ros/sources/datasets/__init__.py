"""Labelled data sets in the COCO, Pascal VOC and YOLO formats."""

from o2exp_ros.sources.datasets.layout import read_dataset

__all__ = ["read_dataset"]
