"""Base training of the trunk and both detectors."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings, TrainSettings
from o2exp_ros.model.model_file import ModelFile
from o2exp_ros.model.network import Network, best_device
from o2exp_ros.model.targets import Targets
from o2exp_ros.model.trunk import Maps, Trunk
from o2exp_ros.model.weights import load_network
from o2exp_ros.structures.dataset import Dataset
from o2exp_ros.training.checkpoint import Checkpoint
from o2exp_ros.training.crops import Crops
from o2exp_ros.training.export import base_model

_DISTILLED_EVERY = 3  # of the crops, to save time


def rate_factor(step: int, steps: int, *, stepped: bool = False) -> float:
    """A short warm-up, then a cosine down to nothing, or the paper's tenth after 10 and 13 epochs of 14."""
    done = step / steps
    decay = 0.1 ** ((done >= 10 / 14) + (done >= 13 / 14)) if stepped else (1 + math.cos(math.pi * done)) / 2
    return min(1, (step + 1) / (0.03 * steps)) * decay


def trunk_drift(maps: Maps, original: Trunk, pixels: Tensor) -> Tensor:
    """How far the maps are from the original trunk's, as a share of those maps' variance.

    New classes are told apart on these maps, so they must keep what the base classes have no use for.
    """
    count = -(-len(pixels) // _DISTILLED_EVERY)
    with torch.no_grad():
        wanted = original(pixels[:count])
    errors = [
        (a[:count] - b).square().mean() / b.var((0, 2, 3)).mean() for a, b in zip(maps, wanted, strict=False)
    ]
    return torch.stack(errors).mean()


def _loss(
    network: Network,
    original: Trunk | None,
    pixels: Tensor,
    targets: Targets,
    step: int,
    train: TrainSettings,
) -> Tensor:
    maps = network.trunk(pixels)
    anchors, output = network.bsdet(maps, targets)
    closed = network.bsdet.losses(anchors, output, targets)
    opened = network.opensld.losses(maps, targets, train, step)
    drift = train.trunk_distillation * trunk_drift(maps, original, pixels) if original else 0
    return torch.stack([*closed.values(), *opened.values()]).sum() + drift


def train_base_model(
    dataset: Dataset,
    known: Sequence[str],
    settings: Settings,
    checkpoint_path: Path,
    start: ModelFile | None = None,
    *,
    weights: Mapping[Path, float],
) -> ModelFile:
    """Train from the checkpoint if there is one, else from the model `start`, else from the backbone.

    `weights` says how much each folder of images counts.
    """
    train, device = settings.train, best_device()
    checkpoint = Checkpoint(checkpoint_path, dataset, known, settings, start, weights=weights)
    crops = Crops(dataset, known, settings, weights)
    for index in tqdm(range(len(dataset.images)), "Reading images"):  # so that a bad one stops the run now
        crops.picture(index)
    torch.manual_seed(train.seed)
    pretrained = train.pretrained and not checkpoint_path.exists()
    network = (
        load_network(start, device)
        if start
        else Network(settings=settings.model, classes=len(known), pretrained=pretrained).placed(device)
    )
    distilled = train.pretrained and train.trunk_distillation and train.trunk_learning_rate
    original = (
        Trunk(backbone=settings.model.backbone, pretrained=True).to(device).eval() if distilled else None
    )
    trunks = [module for module in network.modules() if isinstance(module, Trunk)]
    frozen = [layer for trunk in trunks for layer in trunk.stem()] if train.pretrained else []
    network.train()
    for layer in frozen if train.trunk_learning_rate else trunks:
        layer.eval().requires_grad_(False)

    rates = (train.trunk_learning_rate, train.learning_rate)
    groups = [
        {"params": [p for name, p in network.named_parameters() if ("trunk." in name) == in_trunk]}
        for in_trunk in (True, False)
    ]
    optimiser = (
        torch.optim.SGD(groups, momentum=0.9, weight_decay=1e-4)
        if train.sgd
        else torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    )
    first = checkpoint.restore(network, optimiser)

    steps = range(first, train.steps)
    with tqdm(steps, f"Training on {device}", train.steps, initial=first, mininterval=2) as bar:
        for step, (pixels, targets) in zip(bar, crops.batches(steps), strict=True):
            torch.manual_seed(train.seed * train.steps + step)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * rate_factor(step, train.steps, stepped=train.sgd)
            loss = _loss(network, original, pixels.to(device), targets.to(device), step, train)
            if not loss.isfinite():
                raise InputError(f"training diverged at step {step}: lower train.learning_rate")
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 20, foreach=True)
            optimiser.step()
            bar.set_postfix(loss=f"{loss.item():.2f}", refresh=False)
            if (step + 1) % train.checkpoint_steps == 0 or step + 1 == train.steps:
                checkpoint.save(network, optimiser, step + 1)
    return base_model(network.eval(), crops, known)
