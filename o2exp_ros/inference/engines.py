"""Choosing the best backend that this computer and the model allow."""

import ctypes
import logging
from functools import cache

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import DetectSettings
from o2exp_ros.inference.backend import Backend
from o2exp_ros.model.model_file import TRUNK_GRAPH, ModelFile

_log = logging.getLogger(__name__)


def _has_gpu() -> bool:
    """Importing torch takes seconds and 700 MB, so it is asked only where there is a driver."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    from o2exp_ros.model.network import best_device

    return best_device().type == "cuda"


def chosen_engine(model: ModelFile, settings: DetectSettings) -> str:
    """`detect.engine`, with `auto` decided."""
    wanted = settings.engine
    if wanted in ("auto", "cuda") and _has_gpu():
        return "cuda"
    if wanted in ("auto", "openvino") and TRUNK_GRAPH in model.arrays:
        return "openvino"
    if wanted == "cuda":
        raise InputError("detect.engine is cuda, but there is no usable NVIDIA GPU")
    if wanted == "openvino":
        raise InputError("detect.engine is openvino, but the model is not calibrated; see `o2exp calibrate`")
    return "torch"


def check_engine(model: ModelFile, settings: DetectSettings) -> None:
    """Refuse an engine that cannot be had, before anything is started or written."""
    if settings.engine != "auto":
        chosen_engine(model, settings)


def create_backend(model: ModelFile, settings: DetectSettings) -> Backend:
    """Each is imported when chosen: a GPU server may lack OpenVINO, and OpenVINO needs no torch."""
    chosen = chosen_engine(model, settings)
    if chosen == "cuda":
        from o2exp_ros.inference.cuda import CudaBackend

        return CudaBackend(model, settings)
    if chosen == "openvino":
        from o2exp_ros.inference.int8.backend import Int8Backend

        return Int8Backend(model, settings)
    if settings.engine == "auto":
        _log.warning(
            "this model is not calibrated for int8, so it runs slowly; start a new mission, with the shipped "
            "model or with one from `o2exp calibrate`"
        )
    from o2exp_ros.inference.plain import PlainBackend

    return PlainBackend(model, settings)


@cache
def announce(description: str) -> None:
    """Once, although each update makes a detector."""
    _log.info("running on %s", description)
