"""Between torch modules and the arrays of a model file."""

import numpy as np
import torch
from torch import nn

from o2exp_ros.errors import InputError
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.network import Network
from o2exp_ros.modelfile import ModelFile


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


def load_bsdet(model: ModelFile, network: Network) -> BSDet:
    """The BSDet of a model or an update, ready to run on the network's trunk."""
    bsdet = BSDet(channels=network.trunk.channels, settings=model.settings, classes=len(model.classes))
    _load(bsdet, model, "bsdet.")
    return bsdet.to(network.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def load_network(model: ModelFile, device: torch.device) -> Network:
    network = Network(settings=model.settings, classes=len(model.arrays["opensld.dem.vectors"]) - 1)
    _load(network.trunk, model, "trunk.")
    _load(network.opensld, model, "opensld.")
    network.bsdet = load_bsdet(model, network)
    return network.placed(device).eval()
