"""Calibrating a trained model for int8, once, so that no dive has to."""

import contextlib
import io
import logging
import tempfile
import warnings
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import nncf
import numpy as np
import openvino as ov
import torch
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

from o2exp_ros.inference.int8.backend import Compiled, standardised_pixels
from o2exp_ros.inference.int8.graphs import stored_trunk, trunk_graph
from o2exp_ros.inference.ranges import input_ranges
from o2exp_ros.model.model_file import BSDET_RANGES, OPENSLD_RANGES, TRUNK_GRAPH, TRUNK_WEIGHTS, ModelFile
from o2exp_ros.model.trunk import Trunk, to_input
from o2exp_ros.model.weights import load_network

_CPU = torch.device("cpu")
_FLOAT_CONVOLUTIONS = 5  # the first ones, which in int8 would cause more error than all the others
_CHECKED_PICTURES = 4
_LARGEST_ERROR = 0.35  # of a map's spread; 0.27 costs under half a point of mAP, and 0.5 costs 2.5


class CalibrationError(Exception):
    """This model is to stay in floating point."""


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without the converter's and NNCF's progress bars and advice."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _first_layers(graph: ov.Model) -> list[str]:
    names, convolutions = [], 0
    for node in graph.get_ordered_ops():
        convolutions += node.get_type_name().endswith("Convolution")
        if convolutions > _FLOAT_CONVOLUTIONS:
            break
        if node.get_type_name().endswith(("Convolution", "Add")):
            names.append(node.get_friendly_name())
    return names


def _quantised(trunk: Trunk, pictures: Sequence[np.ndarray]) -> ov.Model:
    graph = ov.convert_model(trunk, example_input=to_input(pictures[0], _CPU), input=[[1, 3, -1, -1]])
    graph = nncf.quantize(
        graph,
        nncf.Dataset(pictures, lambda bgr: to_input(bgr, _CPU).contiguous().numpy()),
        subset_size=len(pictures),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=nncf.IgnoredScope(names=_first_layers(graph)),
        model_type=nncf.ModelType.TRANSFORMER,  # NNCF's switch for SmoothQuant, which evens out the channels
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(convolution=0.5),
            activations_range_estimator_params=RangeEstimatorParametersSet.HISTOGRAM,
            overflow_fix=nncf.OverflowFix.ENABLE,  # seven-bit weights, which do not saturate without VNNI
        ),
    )
    # What stays in floating point, mostly squeeze-and-excitation, is stored in bytes too.
    graph = nncf.compress_weights(graph, ignored_scope=nncf.IgnoredScope(names=_first_layers(graph)))
    layouts = ov.preprocess.PrePostProcessor(graph)
    for port in (layouts.input(), *map(layouts.output, range(len(graph.outputs)))):
        port.tensor().set_layout(ov.Layout("NHWC"))
        port.model().set_layout(ov.Layout("NCHW"))
    return layouts.build()


def _stored(graph: ov.Model) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trunk.xml"
        ov.save_model(graph, path, compress_to_fp16=False)
        parts = {TRUNK_GRAPH: path.read_bytes(), TRUNK_WEIGHTS: path.with_suffix(".bin").read_bytes()}
    return {name: np.frombuffer(zlib.compress(data, 9), np.uint8) for name, data in parts.items()}


def _error(trunk: Trunk, quantised: ov.Model, bgr: np.ndarray) -> float:
    """The worst of the maps' errors, each relative to its spread."""
    pixels = standardised_pixels(bgr)
    exact = (level.numpy().transpose(0, 2, 3, 1) for level in trunk(to_input(bgr, _CPU)))
    pairs = zip(Compiled(trunk_graph(quantised, pixels.shape))(pixels), exact, strict=True)
    return float(
        np.max([np.sqrt(np.square(a - b).mean() / (b.var((1, 2)).mean() + 1e-12)) for a, b in pairs])
    )


@torch.no_grad()
def calibrated(model: ModelFile, pictures: Sequence[np.ndarray]) -> ModelFile:
    """The model with its int8 arrays, from typical pictures at its input size."""
    if model.settings.separate_detectors:
        raise CalibrationError("its BSDet has a backbone of its own")
    network = load_network(model, _CPU)
    try:
        with quietly():
            model = replace(model, arrays=model.arrays | _stored(_quantised(network.trunk, pictures)))
        # One is turned, because tracing fixes the input's size in some backbones.
        checked = [np.rot90(pictures[0]).copy(), *pictures[:: -(-len(pictures) // _CHECKED_PICTURES)]]
        error = np.mean([_error(network.trunk, stored_trunk(model), bgr) for bgr in checked])
    except Exception as failure:  # a backbone can fail to convert in any number of ways
        cause = str(failure).strip().partition("\n")[0]
        raise CalibrationError(f"OpenVINO cannot convert {model.settings.backbone}: {cause}") from failure
    if not error <= _LARGEST_ERROR:
        raise CalibrationError(f"int8 changes the maps of {model.settings.backbone} by {error:.0%}")
    frames = [network.trunk(to_input(bgr, _CPU)) for bgr in pictures]
    ranges = {
        BSDET_RANGES: input_ranges(network.bsdet.neck, network.bsdet.rpn, frames),
        OPENSLD_RANGES: input_ranges(network.opensld.neck, network.opensld.frpn, frames),
    }
    return replace(model, arrays=model.arrays | ranges)
