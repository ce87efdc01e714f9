"""The detectors that ours is timed against. They are untrained, which does not change their work."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import nncf
import numpy as np
import openvino as ov
import torch
from torch import Tensor, nn
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from o2exp_ros.inference.decoding import final_boxes
from o2exp_ros.inference.int8.backend import Compiled
from o2exp_ros.inference.int8.calibration import quietly
from o2exp_ros.model.geometry import padded_length
from o2exp_ros.structures.detections import Detections
from o2exp_ros.structures.frame import fit

Detect = Callable[[np.ndarray], object]  # from a decoded frame to its final boxes

_YOLO_CANDIDATES = 50  # in place of a threshold, which untrained weights pass in their thousands
_YOLO_IOU = 0.7


def _tensor(rgb: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(rgb, device=device).permute(0, 3, 1, 2) / 255


def _settle(network: nn.Module, pixels: Tensor) -> None:
    """Without statistics, an untrained network's values dwindle or explode, and may take slow paths."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network.train()(pixels)
    network.eval()


def papers_detectors(frame: np.ndarray, classes: int, device: torch.device) -> Detect:
    """Two Faster R-CNN R50-FPN, each on the frame scaled to at most 1333 by 800."""
    pair = [
        fasterrcnn_resnet50_fpn(weights_backbone=None, num_classes=classes + 1).eval().to(device)
        for _ in range(2)
    ]
    for network in pair:
        _settle(network.backbone, _tensor(fit(frame, 640)[None], device))

    @torch.no_grad()
    def detect(bgr: np.ndarray) -> object:
        pixels = _tensor(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)[None], device)
        return [network(pixels)[0]["boxes"].cpu() for network in pair]

    return detect


def _letterboxed(bgr: np.ndarray, size: int) -> np.ndarray:
    rgb = cv2.cvtColor(fit(bgr, size), cv2.COLOR_BGR2RGB)
    below, right = (padded_length(side) - side for side in rgb.shape[:2])
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(114,) * 3)[None]


def _yolo(network: Callable[[np.ndarray], Any], size: int, bgr: np.ndarray) -> Detections:
    pixels = _letterboxed(bgr, size)
    output = network(pixels)[0][0]
    rows = output[:, output[4:].max(0).argpartition(-_YOLO_CANDIDATES)[-_YOLO_CANDIDATES:]].T
    xyxy = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    found = Detections.untracked(xyxy, rows[:, 4:].max(1), rows[:, 4:].argmax(1))
    return final_boxes(found, pixels.shape[1:3], _YOLO_IOU)


def _taking_bytes(graph: ov.Model) -> Compiled:
    steps = ov.preprocess.PrePostProcessor(graph.clone())
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
    return Compiled(steps.build())


def yolos(frames: Sequence[np.ndarray], classes: int, size: int, device: torch.device) -> list[Detect]:
    """YOLO11n in PyTorch, OpenVINO fp32 and OpenVINO int8. The frames are all of one shape."""
    examples = [_tensor(_letterboxed(bgr, size), torch.device("cpu")).contiguous() for bgr in frames[:8]]
    with quietly():
        from ultralytics.nn.tasks import DetectionModel

        network: Any = DetectionModel("yolo11n.yaml", nc=classes, verbose=False)
        _settle(network, examples[0])
        network.fuse(verbose=False).requires_grad_(False)
        network.model[-1].export, network.model[-1].format = True, "openvino"
        network(examples[0])  # makes its anchors, which the trace then takes as constants
        fp32 = ov.convert_model(network, example_input=examples[0], input=[list(examples[0].shape)])
        int8 = nncf.quantize(fp32, nncf.Dataset(examples, Tensor.numpy), preset=nncf.QuantizationPreset.MIXED)
    network.to(device, memory_format=torch.channels_last)

    def plain(rgb: np.ndarray) -> list[np.ndarray]:
        return [network(_tensor(rgb, device)).cpu().numpy()]

    return [partial(_yolo, each, size) for each in (plain, _taking_bytes(fp32), _taking_bytes(int8))]
