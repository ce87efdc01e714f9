"""The CUDA backend: half precision, and the trunk with its pre-processing as one CUDA graph.

The trunk is hundreds of tiny kernels, whose launches cost more than their work, and it never changes.
The detectors are launched as usual, so that a hot swap captures nothing.
"""

import logging
import threading

import numpy as np
import torch
from torch import Tensor

from o2exp_ros.config.settings import DetectSettings
from o2exp_ros.inference.plain import PlainBackend
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.model.network import Network
from o2exp_ros.model.trunk import Maps, Trunk, standardised

_log = logging.getLogger(__name__)

_CAPTURED_SHAPES = 6  # the first that come; stills of many sizes would spend their time in captures
_WARM_UP_PASSES = 3  # cuDNN chooses its kernels and allocates, which a capture does not allow


@torch.no_grad()
def half_maps(trunk: Trunk, bgr: Tensor) -> Maps:
    """The maps of a frame (H, W, 3) of bytes, computed in half precision and returned in full."""
    pixels = standardised(bgr)
    with torch.autocast(bgr.device.type, torch.float16, cache_enabled=False):
        return [level.float() for level in trunk(pixels)]


class _CapturedTrunk:
    def __init__(self, network: Network, shape: tuple[int, ...]) -> None:
        self._bgr = torch.zeros(shape, dtype=torch.uint8, device=network.device)
        self._graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # also restores the stream, which a failed capture does not
            for _ in range(_WARM_UP_PASSES):
                half_maps(network.trunk, self._bgr)
            # Other threads may be detecting, or loading an update.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._maps = half_maps(network.trunk, self._bgr)
        torch.cuda.current_stream().wait_stream(side)

    def __call__(self, bgr: np.ndarray) -> Maps:
        self._bgr.copy_(torch.tensor(bgr))
        self._graph.replay()
        return [level.clone() for level in self._maps]  # the next replay overwrites them


class CudaBackend(PlainBackend):
    device, half = "cuda", True

    def __init__(self, model: ModelFile, settings: DetectSettings) -> None:
        super().__init__(model, settings)
        self.description = f"{torch.cuda.get_device_name()}, in half precision"
        self._trunks: dict[tuple[int, ...], _CapturedTrunk | None] = {}
        self._in_use = threading.RLock()

    def _captured(self, shape: tuple[int, ...]) -> _CapturedTrunk | None:
        try:
            return _CapturedTrunk(self.network, shape)
        except RuntimeError as error:  # some backbones wait for the host midway
            _log.warning("running the trunk without a CUDA graph: %s", str(error).partition("\n")[0])
            return None

    def maps(self, bgr: np.ndarray) -> Maps:
        with self._in_use:
            if bgr.shape not in self._trunks and len(self._trunks) < _CAPTURED_SHAPES:
                self._trunks[bgr.shape] = self._captured(bgr.shape)
            return (self._trunks.get(bgr.shape) or self.one_off_maps)(bgr)

    def one_off_maps(self, bgr: np.ndarray) -> Maps:
        # cuDNN plans every convolution anew for each size, which takes far longer than a pass without it.
        with self._in_use, torch.backends.cudnn.flags(enabled=False):
            return half_maps(self.network.trunk, torch.tensor(bgr, device=self.network.device))
