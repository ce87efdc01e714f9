"""Whole OpenVINO graphs, each for one shape. They give what `inference.plain` gives."""

import zlib

import numpy as np
import openvino as ov
import openvino.opset13 as op

from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.inference.int8 import layers
from o2exp_ros.inference.int8.layers import EPSILON, Node, Weights, linear, values
from o2exp_ros.model.geometry import ETA
from o2exp_ros.model.model_file import BSDET_RANGES, OPENSLD_RANGES, TRUNK_GRAPH, TRUNK_WEIGHTS, ModelFile

Shapes = tuple[tuple[int, ...], ...]  # of the trunk's maps, each (1, H, W, C)


def _inputs(shapes: Shapes) -> list[Node]:
    return [op.parameter(list(shape), np.float32) for shape in shapes]


def stored_trunk(model: ModelFile) -> ov.Model:
    """From standardised pixels (1, H, W, 3) to the maps (1, H, W, C), for any size."""
    graph, weights = (zlib.decompress(model.arrays[name].data) for name in (TRUNK_GRAPH, TRUNK_WEIGHTS))
    return ov.Core().read_model(graph, weights)


def trunk_graph(trunk: ov.Model, shape: tuple[int, ...]) -> ov.Model:
    graph = trunk.clone()
    graph.reshape(list(shape))
    return graph


def _described(
    detector: Weights, rpn: str, ranges: np.ndarray, maps: list[Node], proposals: int, centerness: float
) -> tuple[Node, Node, Node, Node]:
    """What the two detectors have alike: the regions' refined boxes, objectness, embeddings and features."""
    fused = layers.neck(detector / "neck", maps, ranges)
    regions, objectness = layers.propose(detector / rpn, fused, proposals, centerness)
    embeddings = layers.appearance(maps, regions)
    hidden = layers.encode(detector / "encoder", embeddings, fused[0], regions, ranges)
    return layers.refine(regions, linear(hidden, detector / "localiser")), objectness, embeddings, hidden


def bsdet_graph(model: ModelFile, shapes: Shapes, proposals: int) -> ov.Model:
    maps, bsdet, ranges = _inputs(shapes), Weights(model.arrays, "bsdet"), model.arrays[BSDET_RANGES]
    xyxy, objectness, embeddings, hidden = _described(bsdet, "rpn", ranges, maps, proposals, 0.5)
    features = linear(hidden, bsdet / "projection")
    length = op.maximum(op.reduce_l2(features, [1], True), values(1e-12))
    cosine = op.divide(op.matmul(features, unit(bsdet["vectors"]), False, True), length)
    similarity = op.exp(op.multiply(op.squared_difference(cosine, values(1)), values(-ETA)))
    return ov.Model([xyxy, op.multiply(similarity, objectness), embeddings], maps)


def _eus_gain(eus: Weights, hidden: Node) -> Node:
    """What EUS adds (R, 1) to the unknown logit."""
    etf = unit(np.eye(count := len(eus["projection.bias"])) - 1 / count)
    projections = op.matmul(linear(hidden, eus / "projection"), values(etf), False, True)
    halves = op.reshape(projections, [0, 2, -1], True)
    top = op.reduce_max(halves, [2], True)
    sums = op.reduce_sum(op.exp(op.subtract(halves, top)), [2], False)
    scores = op.add(op.log(sums), op.squeeze(top, 2))
    mean, variance = eus["statistics.running_mean"], eus["statistics.running_var"]
    offset = op.subtract(op.matmul(scores, values([[-1], [1]]), False, False), mean[0])
    return op.multiply(offset, values(np.sqrt(variance[1] / (variance[0] + EPSILON))))


def opensld_graph(model: ModelFile, centerness: float, shapes: Shapes, proposals: int) -> ov.Model:
    maps, opensld, ranges = _inputs(shapes), Weights(model.arrays, "opensld"), model.arrays[OPENSLD_RANGES]
    xyxy, objectness, embeddings, hidden = _described(opensld, "frpn", ranges, maps, proposals, centerness)
    logits = linear(hidden, opensld / "classifier")
    if model.settings.eus:
        is_unknown = values(np.eye(logits.shape[1])[-2])
        logits = op.add(logits, op.multiply(_eus_gain(opensld / "eus", hidden), is_unknown))
    confidence = op.sqrt(op.multiply(objectness, op.sigmoid(linear(hidden, opensld / "iou_branch"))))
    return ov.Model([xyxy, op.squeeze(confidence, 1), op.softmax(logits, 1), embeddings], maps)


def embedding_graph(boxes: int, shapes: Shapes) -> ov.Model:
    *maps, xyxy = _inputs((*shapes, (boxes, 4)))
    return ov.Model([layers.appearance(maps, xyxy)], [*maps, xyxy])
