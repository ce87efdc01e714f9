"""SigLIP 2 as a teacher: it embeds boxes and phrases in one space, in which boxes can be named."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch.nn import functional
from transformers import AutoTokenizer, SiglipModel

from o2exp_ros.training.teachers import loading_teacher

_SIDE = 224
_MARGIN = 1.2
_PHRASE_TOKENS = 64


def square_crops(bgr: np.ndarray, xyxy: np.ndarray) -> list[np.ndarray]:
    """Each box with a margin, and without the picture's colour cast."""
    mean = np.maximum(bgr.mean((0, 1)), 1)
    balanced, crops = cv2.transform(bgr, np.diag(mean.mean() / mean)), []
    for box in xyxy:
        zoom = _SIDE / (_MARGIN * (box[2:] - box[:2]).max())
        view = np.column_stack([zoom * np.eye(2), _SIDE / 2 - zoom * (box[:2] + box[2:]) / 2])
        crops.append(
            cv2.warpAffine(balanced, view, (_SIDE, _SIDE), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        )
    return crops


class SiglipLabeller:
    def __init__(self, name: str) -> None:
        with loading_teacher(name) as (self._device, self._dtype):
            self._tokeniser = AutoTokenizer.from_pretrained(name)
            self._model = SiglipModel.from_pretrained(name, dtype=self._dtype).to(self._device).eval()

    @torch.no_grad()
    def embed_crops(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Unit vectors (N, D)."""
        pixels = torch.tensor(np.stack(crops)).flip(-1).permute(0, 3, 1, 2) / 127.5 - 1
        output = self._model.vision_model(pixels.to(self._device, self._dtype))
        return functional.normalize(output.pooler_output.float()).cpu().numpy()

    @torch.no_grad()
    def embed_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """Unit vectors (N, D)."""
        texts = [f"an underwater photo of {phrase}.".lower() for phrase in phrases]
        tokens = self._tokeniser(
            texts, padding="max_length", max_length=_PHRASE_TOKENS, truncation=True, return_tensors="pt"
        )
        output = self._model.text_model(tokens.input_ids.to(self._device))
        return functional.normalize(output.pooler_output.float()).cpu().numpy()
