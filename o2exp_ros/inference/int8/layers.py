"""The detectors' layers as OpenVINO nodes, for one frame of a fixed size. Each mirrors a part of `model`.

Built from the weights, and not traced, a detector takes milliseconds to describe, so a hot swap is cheap.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino.opset13 as op

from o2exp_ros.model.geometry import (
    APPEARANCE_EPSILON,
    CONTEXT,
    DELTA_SCALE,
    GRID,
    LARGEST_LOG_DISTANCE,
    LARGEST_LOG_GROWTH,
    MIDDLE,
    OFF_PEAK,
    STRIDES,
    anchor_points,
)

Node = Any  # OpenVINO's nodes, their outputs and arrays all serve as inputs

EPSILON = 1e-5  # of torch's normalisations
_WEIGHT_STEPS = 63  # seven bits: without VNNI, a CPU's sums of eight-bit products saturate
_STANDARDISED_RANGE = np.array([-8.0, 16.0])  # of batch-normalised features, which have a long upper tail


def values(numbers: Any) -> np.ndarray:
    return np.asarray(numbers, np.float32)


@dataclass(frozen=True)
class Weights:
    """The arrays of one torch module, by the names in its state."""

    arrays: Mapping[str, np.ndarray]
    prefix: str

    def __truediv__(self, child: str | int) -> "Weights":
        return Weights(self.arrays, f"{self.prefix}.{child}")

    def __getitem__(self, name: str) -> np.ndarray:
        return values(self.arrays[f"{self.prefix}.{name}"])


def _shape(x: Node) -> list[int]:
    return list(x.shape)


def _halves(x: Node) -> Sequence[Node]:
    return op.split(x, 1, 2).outputs()


def _affine(norm: Weights, epsilon: float = EPSILON) -> tuple[np.ndarray, np.ndarray]:
    """A batch normalisation's factor and offset."""
    factor = norm["weight"] / np.sqrt(norm["running_var"] + epsilon)
    return factor, norm["bias"] - norm["running_mean"] * factor


def _quantised(x: Node, low_high: np.ndarray) -> Node:
    step = max(np.ptp(low_high), 1e-6) / 255
    low = np.round(low_high[0] / step) * step  # so that zero, the padding, is a step
    return op.fake_quantize(x, *values([low, low + 255 * step] * 2), 256)


def _convolution(x: Node, weight: Node, bias: np.ndarray) -> Node:
    padding = [_shape(weight)[-1] // 2] * 2
    return op.add(op.convolution(x, weight, [1, 1], padding, padding, [1, 1]), bias[None, :, None, None])


def _int8_weight(weight: np.ndarray) -> Node:
    """Each output channel has its own step."""
    step = np.abs(weight).max(tuple(range(1, weight.ndim)), keepdims=True).clip(1e-9) / _WEIGHT_STEPS
    return op.multiply(op.convert(op.constant(np.round(weight / step).astype(np.int8)), "f32"), step)


def _int8_linear(x: Node, layer: Weights) -> Node:
    """Of rows (1, R, 1, C), as a convolution, whose int8 kernels are the faster ones without VNNI."""
    weight = _int8_weight(layer["weight"][..., None, None])
    return _convolution(op.transpose(x, [0, 3, 1, 2]), weight, layer["bias"])


def _int8_convolution(x: Node, block: Weights) -> Node:
    """A convolution and its batch normalisation, as one."""
    factor, offset = _affine(block / 1)
    return _convolution(x, _int8_weight(block["0.weight"] * factor[:, None, None, None]), offset)


def linear(x: Node, layer: Weights) -> Node:
    return op.add(op.matmul(x, layer["weight"], False, True), layer["bias"])


def neck(module: Weights, maps: Sequence[Node], ranges: np.ndarray) -> list[Node]:
    """From the trunk's maps (1, H, W, C) to the fused ones (1, C, H, W), quantised."""
    fused: list[Node] = []
    for level in reversed(range(len(maps))):
        x = _quantised(op.transpose(maps[level], [0, 3, 1, 2]), ranges[0, level])
        x = _int8_convolution(x, module / "laterals" / level)
        if fused:
            above = op.interpolate(fused[0], _shape(x)[2:], "nearest", "sizes", axes=[2, 3])
            x = op.add(x, above)
        x = op.relu(_int8_convolution(_quantised(x, ranges[1, level]), module / "blends" / level))
        fused.insert(0, _quantised(x, ranges[2, level]))
    return fused


def propose(frpn: Weights, fused: Sequence[Node], count: int, centerness_share: float) -> tuple[Node, Node]:
    """The regions (R, 4) and their objectness (R, 1)."""
    scores, ranks, distances = [], [], []
    for number, level in enumerate(fused):
        head = frpn / "heads" / number
        raw = _convolution(op.relu(_int8_convolution(level, head / 0)), head["1.weight"], head["1.bias"])
        planes = op.reshape(raw, [-1, 1, *_shape(raw)[2:]], False)  # parted without a copy
        foreground, centerness, ltrb = op.variadic_split(planes, 0, [1, 1, 4]).outputs()
        score = op.multiply(
            op.power(op.sigmoid(centerness), values(centerness_share)),
            op.power(op.sigmoid(foreground), values(1 - centerness_share)),
        )
        nearby = op.max_pool(score, [1, 1], [1, 1], [1, 1], [1, 1], [3, 3]).output(0)
        rank = op.select(op.equal(score, nearby), score, op.multiply(score, values(OFF_PEAK)))
        scores.append(op.reshape(score, [-1, 1], False))
        ranks.append(op.reshape(rank, [-1], False))
        distances.append(op.reshape(ltrb, [4, -1], False))
    xy, levels = anchor_points([_shape(level)[2:] for level in fused])
    best = op.topk(op.concat(ranks, 0), min(count, len(xy)), 0, "max", "value").output(1)
    ltrb = op.transpose(op.gather(op.concat(distances, 1), best, 1), [1, 0])
    reach = values(2 * np.array(STRIDES)[levels, None] * [-1, -1, 1, 1])
    offsets = op.multiply(op.exp(op.minimum(ltrb, values(LARGEST_LOG_DISTANCE))), op.gather(reach, best, 0))
    regions = op.add(op.gather(np.tile(xy, 2), best, 0), offsets)
    return regions, op.gather(op.concat(scores, 0), best, 0)


def _centre_and_size(xyxy: Node) -> tuple[Node, Node]:
    low, high = _halves(xyxy)
    return op.multiply(op.add(low, high), values(0.5)), op.maximum(op.subtract(high, low), values(1))


def _corners(centre: Node, size: Node, scale: float = 1) -> tuple[Node, Node]:
    half = op.multiply(size, values(scale / 2))
    return op.subtract(centre, half), op.add(centre, half)


def refine(regions: Node, deltas: Node) -> Node:
    centre, size = _centre_and_size(regions)
    shift, growth = _halves(op.multiply(deltas, values(DELTA_SCALE)))
    grown = op.multiply(size, op.exp(op.minimum(growth, values(LARGEST_LOG_GROWTH))))
    return op.concat(list(_corners(op.add(centre, op.multiply(shift, size)), grown)), 1)


def appearance(maps: Sequence[Node], xyxy: Node) -> Node:
    low, high = (op.unsqueeze(corner, 2) for corner in _corners(*_centre_and_size(xyxy), MIDDLE))
    means = []
    for level, stride in zip(maps, STRIDES, strict=True):
        _, height, width, channels = _shape(level)
        # Both axes at once, (R, 2, cells). Past the shorter one's end, cells have no length.
        edges = values(np.minimum(np.arange(max(height, width) + 1), [[width], [height]]) * stride)
        covered = op.relu(op.subtract(op.minimum(high, edges[:, 1:]), op.maximum(low, edges[:, :-1])))
        total = op.maximum(op.reduce_sum(covered, [2], True), values(1e-12))
        columns, rows = (
            op.slice(share, [0], [cells], [1], [2])
            for share, cells in zip(_halves(op.divide(covered, total)), (width, height), strict=True)
        )
        weights = op.multiply(op.reshape(rows, [-1, height, 1], False), columns)
        table = op.reshape(level, [-1, channels], False)
        means.append(op.matmul(op.reshape(weights, [-1, height * width], False), table, False, False))
    return op.concat(means, 1)


def encode(encoder: Weights, embeddings: Node, finest: Node, regions: Node, ranges: np.ndarray) -> Node:
    # RoIAlign repeats a map's edge, so the map gets an edge of zeros.
    window = op.concat(list(_corners(*_centre_and_size(regions), CONTEXT)), 1)
    grid = op.roi_align(
        op.pad(finest, [0, 0, 1, 1], [0, 0, 1, 1], "constant"),
        op.add(window, values(STRIDES[0])),
        np.zeros(_shape(regions)[0], np.int32),
        *(GRID, GRID, 1, 1 / STRIDES[0], "avg", "half_pixel_for_nn"),
    )
    rows = [1, _shape(regions)[0], 1, -1]
    layout = op.reshape(op.transpose(_quantised(grid, ranges[2, 0]), [0, 2, 3, 1]), rows, False)
    factor, offset = _affine(encoder / "appearance" / 0, APPEARANCE_EPSILON)
    look = _quantised(op.add(op.multiply(embeddings, factor), offset), _STANDARDISED_RANGE)
    summed = op.add(
        _int8_linear(layout, encoder / "layout"),
        _int8_linear(op.reshape(look, rows, False), encoder / "appearance" / 1),
    )
    summed = op.reshape(op.transpose(summed, [0, 2, 3, 1]), [rows[1], -1], False)
    norm = encoder / "mix" / 0
    centred = op.mvn(summed, [1], True, EPSILON, "inside_sqrt")
    normed = op.add(op.multiply(centred, norm["weight"]), norm["bias"])
    return op.relu(linear(op.relu(normed), encoder / "mix" / 2))
