"""Downloading the model and converting it for OpenVINO, once."""

from collections.abc import Sequence
from pathlib import Path

import nncf
import openvino as ov
import safetensors.numpy
import torch
from transformers import AutoTokenizer, SiglipModel, logging

from o2exp_ros.config.errors import InputError
from o2exp_ros.inference.int8.calibration import quietly
from o2exp_ros.inference.siglip.encoders import Siglip
from o2exp_ros.inference.siglip.folder import (
    IMAGE_GRAPH,
    PHRASE_TOKENS,
    PHRASES,
    TEXT_GRAPH,
    TOKENISER,
)
from o2exp_ros.sources.files import filling


class _Pooled(torch.nn.Module):
    def __init__(self, tower: torch.nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        return self.tower(given).pooler_output


def _convert(tower: torch.nn.Module, example: torch.Tensor, path: Path) -> None:
    with quietly():
        graph = ov.convert_model(_Pooled(tower).eval(), example_input=example, input=[list(example.shape)])
        ov.save_model(nncf.compress_weights(graph), path)


def fetch_siglip(name: str, target: Path, phrases: Sequence[str]) -> None:
    """`name` is on Hugging Face, or a folder. The phrases' embeddings are stored with the model."""
    logging.set_verbosity_error()
    try:
        tokeniser, model = AutoTokenizer.from_pretrained(name), SiglipModel.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise InputError(f"{name} cannot be fetched: {str(error).splitlines()[0]}") from error
    with filling(target) as folder:
        tokeniser.backend_tokenizer.save(str(folder / TOKENISER), pretty=False)
        _convert(model.vision_model, torch.zeros(1, 3, 224, 224), folder / IMAGE_GRAPH)
        _convert(model.text_model, torch.zeros(1, PHRASE_TOKENS, dtype=torch.int64), folder / TEXT_GRAPH)
        vectors = Siglip(folder).embed_phrases(phrases)
        (folder / PHRASES).write_bytes(safetensors.numpy.save(dict(zip(phrases, vectors, strict=True))))
