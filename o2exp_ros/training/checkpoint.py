"""The state of an unfinished base training."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.structures.dataset import Dataset


class Checkpoint:
    def __init__(
        self,
        path: Path,
        dataset: Dataset,
        known: Sequence[str],
        settings: Settings,
        start: ModelFile | None,
        *,
        weights: Mapping[Path, float],
    ) -> None:
        self.path = path
        schedule = replace(settings.train, checkpoint_steps=1, exemplars_per_class=1)
        labels = [(image.path.name, image.names, image.xyxy.tolist()) for image in dataset.images]
        run = (
            labels,
            list(weights.values()),
            list(known),
            settings.model,
            schedule,
            start.checksum if start else "",
        )
        self.run = hashlib.sha256(repr(run).encode()).hexdigest()

    def save(self, network: nn.Module, optimiser: Optimizer, step: int) -> None:
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        tensors = {name: value.contiguous() for name, value in tensors.items()}
        write_atomically(self.path, safetensors.torch.save(tensors, {"run": self.run, "step": str(step)}))

    def restore(self, network: nn.Module, optimiser: Optimizer) -> int:
        """Load the saved state, if any, and return the step to go on from."""
        if not self.path.exists():
            return 0
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                header = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key)
        except safetensors.SafetensorError as error:
            raise InputError(f"{self.path}: unreadable checkpoint; delete it to start again") from error
        if header.get("run") != self.run:
            raise InputError(
                f"{self.path}: left by a run with other data or settings; delete it or change --out"
            )
        network.load_state_dict(parts.pop("network"))
        parameters = [p for group in optimiser.param_groups for p in group["params"]]
        for index, state in parts.items():
            # The fused optimiser needs each moment laid out in memory like its parameter.
            parameter = parameters[int(index)]
            optimiser.state[parameter] = {
                name: value.to(parameter.device)
                if name == "step"
                else parameter.detach().clone().copy_(value)
                for name, value in state.items()
            }
        return int(header["step"])
