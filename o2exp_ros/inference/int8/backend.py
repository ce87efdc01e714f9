"""The OpenVINO backend: each part of the network compiled for the shapes of the frames that come."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

import cv2
import numpy as np
import openvino as ov
from threadpoolctl import threadpool_limits

from o2exp_ros.config.process import thread_count
from o2exp_ros.config.settings import DetectSettings
from o2exp_ros.inference.backend import ClassCandidates, ClassFinder, Features, UnknownCandidates
from o2exp_ros.inference.int8 import graphs
from o2exp_ros.model.geometry import colour_statistics, padded_length
from o2exp_ros.model.model_file import ModelFile

_SHAPES_KEPT = 16  # of the 35 that 576 pixels allow; sampling turns each frame, which makes another
_BOXES_AT_ONCE = 24
_LEVELS = np.arange(256, dtype=np.float32)[:, None, None]


def compiled_graph(graph: ov.Model, **more: object) -> ov.CompiledModel:
    options = {
        "INFERENCE_NUM_THREADS": thread_count(),
        "INFERENCE_PRECISION_HINT": "f32",  # bf16, where a CPU has it, steps by four pixels
        "ENABLE_CPU_PINNING": False,  # the detector and the trainer would take the same core
    }
    return ov.Core().compile_model(graph, "CPU", options | more)


class Compiled:
    """A graph of fixed shapes, which has run once and is ready to run fast."""

    def __init__(self, graph: ov.Model) -> None:
        self._request, self._in_use = compiled_graph(graph).create_infer_request(), threading.Lock()
        self._shapes = [tuple(output.shape) for output in graph.outputs]
        self(*(np.zeros(tuple(port.shape), port.element_type.to_dtype()) for port in graph.inputs))

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        outputs = [np.empty(shape, np.float32) for shape in self._shapes]
        with self._in_use:
            for number, array in enumerate(inputs):
                self._request.set_input_tensor(number, ov.Tensor(array, shared_memory=True))
            for number, array in enumerate(outputs):
                self._request.set_output_tensor(number, ov.Tensor(array, shared_memory=True))
            self._request.infer(share_outputs=True)
        return outputs


def _by_shape(build: Callable[..., ov.Model]) -> Callable[..., Compiled]:
    return lru_cache(_SHAPES_KEPT)(lambda *shapes: Compiled(build(*shapes)))


def standardised_pixels(bgr: np.ndarray) -> np.ndarray:
    """What `to_input` gives, as (1, H, W, 3)."""
    rgb, (height, width) = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), bgr.shape[:2]
    mean, spread = colour_statistics(rgb)
    pixels = np.empty((1, padded_length(height), padded_length(width), 3), np.float32)
    cv2.LUT(rgb, (_LEVELS - mean) / spread, pixels[0, :height, :width])
    pixels[0, height:] = pixels[0, :, width:] = 0
    return pixels


def _maps(arrays: Sequence[np.ndarray]) -> Features:
    return [level.transpose(0, 3, 1, 2) for level in arrays]


def _arrays(maps: Features) -> list[np.ndarray]:
    return [np.ascontiguousarray(np.asarray(level).transpose(0, 2, 3, 1)) for level in maps]


def _shapes(arrays: Sequence[np.ndarray]) -> graphs.Shapes:
    return tuple(array.shape for array in arrays)


class Int8Backend:
    description, device = "the CPU, in int8 through OpenVINO", "cpu"

    def __init__(self, model: ModelFile, settings: DetectSettings) -> None:
        self._settings = settings
        threadpool_limits(1, "blas")  # NumPy's idle threads spin on the cores that OpenVINO needs
        trunk = graphs.stored_trunk(model)
        self._trunk = _by_shape(partial(graphs.trunk_graph, trunk))
        self._any_size = cache(partial(compiled_graph, trunk, CPU_RUNTIME_CACHE_CAPACITY=0))
        self._opensld = _by_shape(partial(graphs.opensld_graph, model, settings.centerness))
        self._embedder = _by_shape(partial(graphs.embedding_graph, _BOXES_AT_ONCE))
        self._latest: graphs.Shapes = ()

    def maps(self, bgr: np.ndarray) -> Features:
        pixels = standardised_pixels(bgr)
        return _maps(self._trunk(pixels.shape)(pixels))

    def one_off_maps(self, bgr: np.ndarray) -> Features:
        return _maps(self._any_size()(standardised_pixels(bgr)).to_tuple())

    def class_finder(self, model: ModelFile) -> ClassFinder:
        compiled = _by_shape(partial(graphs.bsdet_graph, model))
        if self._latest:
            compiled(self._latest, self._settings.proposals)

        def find(maps: Features, proposals: int) -> ClassCandidates:
            arrays = _arrays(maps)
            self._latest = _shapes(arrays)
            return ClassCandidates(*compiled(_shapes(arrays), proposals)(*arrays))

        return find

    def find_unknown(self, maps: Features, proposals: int) -> UnknownCandidates:
        arrays = _arrays(maps)
        return UnknownCandidates(*self._opensld(_shapes(arrays), proposals)(*arrays))

    def embed(self, maps: Features, xyxy: np.ndarray) -> np.ndarray:
        arrays = _arrays(maps)
        batches = np.zeros((len(xyxy) // _BOXES_AT_ONCE + 1, _BOXES_AT_ONCE, 4), np.float32)
        batches.reshape(-1, 4)[: len(xyxy)] = xyxy
        embedder = self._embedder(_shapes(arrays))
        return np.concatenate([embedder(*arrays, batch)[0] for batch in batches])[: len(xyxy)]
