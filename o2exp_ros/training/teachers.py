"""Loading a large model from Hugging Face to label data with."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers import logging

from o2exp_ros.config.errors import InputError
from o2exp_ros.model.network import best_device


@contextmanager
def loading_teacher(name: str) -> Iterator[tuple[torch.device, torch.dtype]]:
    """Gives the device and the fastest precision for it. A failure to load is the user's to fix."""
    device = best_device()
    fast = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield device, torch.bfloat16 if fast else torch.float32
    except (OSError, ValueError) as error:
        raise InputError(f"teacher {name}: cannot be loaded: {str(error).splitlines()[0]}") from error
