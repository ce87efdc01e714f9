"""Where the converted model is kept. The folder is whole or absent, and can be copied to another computer."""

import os
from pathlib import Path
from urllib.parse import quote

from o2exp_ros.config.errors import InputError

HUB_NAME = "google/siglip2-base-patch16-224"
IMAGE_GRAPH, TEXT_GRAPH, TOKENISER, PHRASES = "image.xml", "text.xml", "tokenizer.json", "phrases.safetensors"
PHRASE_TOKENS = 64
LOGIT_SCALE = 100  # from cosines


class UnavailableError(InputError):
    """The model is absent or damaged."""


def siglip_folder(name: str = HUB_NAME) -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return data / "o2exp" / quote(name.replace("/", "--"), safe="")


def is_fetched(name: str = HUB_NAME) -> bool:
    return (siglip_folder(name) / PHRASES).exists()
