"""The shared backbone: pixels in, maps at strides 8, 16 and 32 out."""

import inspect

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from o2exp_ros.config.errors import InputError
from o2exp_ros.model.geometry import SPREAD_FLOOR, STRIDES, padded_length

_PROBE_HW = (128, 192)

# (B, C, H, W) at each of STRIDES. For a BSDet with a backbone of its own, the pixels follow.
Maps = list[Tensor]


def standardised(bgr: Tensor) -> Tensor:
    """A frame (H, W, 3) of bytes as the trunk takes it: (1, 3, H, W) RGB, padded right and below."""
    rgb, (height, width) = bgr.flip(-1).float(), bgr.shape[:2]
    variance, mean = torch.var_mean(rgb, (0, 1), correction=0)
    padding = (0, 0, 0, padded_length(width) - width, 0, padded_length(height) - height)
    pixels = functional.pad((rgb - mean) / (variance + SPREAD_FLOOR**2).sqrt(), padding)
    return pixels[None].permute(0, 3, 1, 2)


def to_input(bgr: np.ndarray, device: torch.device) -> Tensor:
    return standardised(torch.tensor(bgr, device=device))


def _create_backbone(name: str, pretrained: bool) -> nn.Module:
    if not timm.is_model(name):
        raise InputError(f"backbone {name}: timm has no model of this name")
    # Transformers take one input size unless told otherwise, and each family has its own word for it.
    with torch.device("meta"):
        accepted = inspect.signature(type(timm.create_model(name))).parameters
    any_size = {"dynamic_img_size": True, "dynamic_img_pad": True, "strict_img_size": False}
    options = {key: value for key, value in any_size.items() if key in accepted}
    return timm.create_model(name, features_only=True, pretrained=pretrained, **options)  # type: ignore[arg-type]


class Trunk(nn.Module):
    def __init__(self, *, backbone: str, pretrained: bool = False, with_pixels: bool = False) -> None:
        super().__init__()
        self._with_pixels = with_pixels
        try:
            self.backbone = _create_backbone(backbone, pretrained)
            info = self.backbone.feature_info
            reductions, channels = info.reduction(), info.channels()  # type: ignore[union-attr, operator]
            # For each stride, the deepest of the backbone's maps that come nearest to it.
            self.levels = [
                min(range(len(reductions)), key=lambda n: (abs(np.log(reductions[n] / stride)), -n))
                for stride in STRIDES
            ]
            self.channels = [int(channels[level]) for level in self.levels]
            with torch.no_grad():
                self.eval()(torch.zeros(1, 3, *_PROBE_HW))
        except (RuntimeError, AssertionError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"backbone {backbone}: cannot be used as a feature backbone: {cause}") from error

    def forward(self, pixels: Tensor) -> Maps:
        features = self.backbone(pixels)
        channels_last = getattr(self.backbone, "output_fmt", None) == "NHWC"
        maps = []
        for level, stride in zip(self.levels, STRIDES, strict=True):
            feature = features[level].permute(0, 3, 1, 2) if channels_last else features[level]
            size = (pixels.shape[2] // stride, pixels.shape[3] // stride)
            if feature.shape[2:] != size:
                feature = functional.interpolate(feature, size, mode="bilinear")
            maps.append(feature)
        return [*maps, pixels] if self._with_pixels else maps

    def stem(self) -> list[nn.Module]:
        """The layers that run before stride 8. They cost the most to train and need it least."""
        layers: list[nn.Module] = []
        reached = False

        def note(layer: nn.Module, _: object, output: object) -> None:
            nonlocal reached
            width = output.shape[-1] if isinstance(output, Tensor) and isinstance(layer, nn.Conv2d) else 0
            reached = reached or 1 < width <= _PROBE_HW[1] // STRIDES[0]
            if not reached:
                layers.append(layer)

        owners = [m for m in self.modules() if next(m.parameters(recurse=False), None) is not None]
        hooks = [layer.register_forward_hook(note) for layer in owners]
        with torch.no_grad():
            self.eval()(torch.zeros(1, 3, *_PROBE_HW, device=next(self.parameters()).device))
        for hook in hooks:
            hook.remove()
        return layers if reached else []
