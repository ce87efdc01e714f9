"""Running the converted model. It needs neither torch nor the network."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import openvino as ov
import safetensors.numpy
from tokenizers import Tokenizer

from o2exp_ros.geometry.feature_space import unit
from o2exp_ros.inference.int8.backend import compiled_graph
from o2exp_ros.inference.siglip.folder import (
    IMAGE_GRAPH,
    PHRASE_TOKENS,
    PHRASES,
    TEXT_GRAPH,
    TOKENISER,
    UnavailableError,
)

_SIDE = 224
_MARGIN = 1.2
# Activations go to int8 as they come, in groups. That needs no calibration, and keeps a cosine of 0.997.
_GROUP = "128"


def square_crops(bgr: np.ndarray, xyxy: np.ndarray) -> list[np.ndarray]:
    """Each box with a margin, and without the picture's colour cast."""
    mean = np.maximum(cv2.mean(bgr)[:3], 1)
    balanced, crops = cv2.transform(bgr, np.diag(mean.mean() / mean)), []
    for box in xyxy:
        zoom = _SIDE / (_MARGIN * max((box[2:] - box[:2]).max(), 1))
        source = balanced
        if zoom < 0.5:  # a warp would alias
            source = cv2.GaussianBlur(balanced, (0, 0), 0.4 / zoom)
        view = np.column_stack([zoom * np.eye(2), _SIDE / 2 - zoom * (box[:2] + box[2:]) / 2])
        crops.append(
            cv2.warpAffine(source, view, (_SIDE, _SIDE), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        )
    return crops


class Siglip:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with self._reading():
            self._image = self._load(IMAGE_GRAPH)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the tokeniser raises nothing narrower
            raise UnavailableError(f"{self._folder} is damaged; delete it, and run `o2exp fetch`") from error

    def _load(self, name: str) -> ov.CompiledModel:
        return compiled_graph(
            ov.Core().read_model(self._folder / name), DYNAMIC_QUANTIZATION_GROUP_SIZE=_GROUP
        )

    def embed_crops(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Unit vectors (N, D), of one or more `square_crops`."""
        pixels = (cv2.dnn.blobFromImage(crop, 1 / 127.5, mean=(127.5,) * 3, swapRB=True) for crop in crops)
        return unit(np.vstack([self._image(each)[0] for each in pixels]))

    def embed_boxes(self, bgr: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
        return self.embed_crops(square_crops(bgr, xyxy))

    def embed_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """Unit vectors (N, D). Those of the shipped vocabulary were stored with the model."""
        with self._reading():
            stored = self._folder / PHRASES
            vectors = safetensors.numpy.load_file(stored) if stored.exists() else {}
            if missing := [phrase for phrase in phrases if phrase not in vectors]:
                model, tokeniser = self._load(TEXT_GRAPH), Tokenizer.from_file(str(self._folder / TOKENISER))
        if missing:
            tokeniser.enable_truncation(PHRASE_TOKENS)
            tokeniser.enable_padding(length=PHRASE_TOKENS)
            for phrase in missing:
                tokens = tokeniser.encode(f"an underwater photo of {phrase}.".lower()).ids
                vectors[phrase] = model(np.array([tokens]))[0][0]
        return unit(np.array([vectors[phrase] for phrase in phrases]))
