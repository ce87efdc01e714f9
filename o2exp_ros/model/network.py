"""The whole network: one trunk under two detectors."""

import logging

import torch
from torch import nn

from o2exp_ros.config.settings import ModelSettings
from o2exp_ros.model.bsdet import BSDet
from o2exp_ros.model.opensld import OpenSLD
from o2exp_ros.model.trunk import Trunk


def best_device() -> torch.device:
    if torch.cuda.is_available():
        try:
            torch.ones(1, device="cuda").exp().item()  # an old GPU is "available" but has no kernels
            return torch.device("cuda")
        except RuntimeError as error:
            logging.getLogger(__name__).warning("using the CPU: %s", str(error).partition("\n")[0])
    return torch.device("cpu")


class Network(nn.Module):
    def __init__(self, *, settings: ModelSettings, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.settings = settings
        self.trunk = Trunk(
            backbone=settings.backbone, pretrained=pretrained, with_pixels=settings.separate_detectors
        )
        channels = self.trunk.channels
        self.bsdet = BSDet(channels=channels, settings=settings, classes=classes, pretrained=pretrained)
        self.opensld = OpenSLD(channels=channels, settings=settings, classes=classes)

    @property
    def device(self) -> torch.device:
        return self.bsdet.vectors.device

    def placed(self, device: torch.device) -> "Network":
        """This network on the device, in the memory layout whose convolutions are fastest."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
