"""Between torch modules and the arrays of a model file."""

from typing import TypeVar

import numpy as np
import torch
from torch import nn

from o2exp_ros.config.errors import InputError
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.geometry import STRIDES
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.model.network import Network
from o2exp_ros.model.opensld import OpenSLD

Device = torch.device | str
M = TypeVar("M", bound=nn.Module)


def weight_arrays(module: nn.Module, prefix: str = "") -> dict[str, np.ndarray]:
    """Matrices and kernels in half precision; the small vectors, whose range is wider, in full."""
    state = module.state_dict(prefix=prefix)
    return {
        name: (value.half() if value.ndim > 1 else value).cpu().numpy().copy()
        for name, value in state.items()
    }


def _load(module: nn.Module, model: ModelFile, prefix: str) -> None:
    state = {k.removeprefix(prefix): torch.tensor(v) for k, v in model.arrays.items() if k.startswith(prefix)}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(
            f"the model's weights do not fit its architecture ({model.settings.backbone})"
        ) from error


def _trunk_channels(model: ModelFile) -> list[int]:
    return [model.arrays[f"bsdet.neck.laterals.{level}.0.weight"].shape[1] for level in range(len(STRIDES))]


def _base_classes(model: ModelFile) -> int:
    return len(model.arrays["opensld.dem.vectors"]) - 1


def _loaded(module: M, model: ModelFile, prefix: str, device: Device) -> M:
    _load(module, model, prefix)
    return module.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def load_bsdet(model: ModelFile, device: Device) -> BSDet:
    """The BSDet of a model or an update."""
    bsdet = BSDet(channels=_trunk_channels(model), settings=model.settings, classes=len(model.classes))
    return _loaded(bsdet, model, "bsdet.", device)


def load_opensld(model: ModelFile, device: Device) -> OpenSLD:
    opensld = OpenSLD(channels=_trunk_channels(model), settings=model.settings, classes=_base_classes(model))
    return _loaded(opensld, model, "opensld.", device)


def load_network(model: ModelFile, device: Device) -> Network:
    network = Network(settings=model.settings, classes=_base_classes(model))
    _loaded(network.trunk, model, "trunk.", device)
    network.bsdet, network.opensld = load_bsdet(model, device), load_opensld(model, device)
    return network.eval()
