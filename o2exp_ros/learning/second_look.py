"""The second look: SigLIP 2 on the best crop of each track that waits for a class."""

import logging
import threading
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import LookSettings
from o2exp_ros.discovery.opinions import Opinions
from o2exp_ros.discovery.vocabulary import BACKGROUND_HEADING, read_headings
from o2exp_ros.inference.siglip.folder import LOGIT_SCALE, UnavailableError, is_fetched, siglip_folder
from o2exp_ros.learning.store import Store
from o2exp_ros.mission.updates import TrackCrop
from o2exp_ros.sources.images import decode_image
from o2exp_ros.structures.classes import BACKGROUND, UNKNOWN, ClassInfo, name_key

_log = logging.getLogger(__name__)

EMBEDDER = "siglip2-base-patch16-224"
_BATCH = 16  # crops between two writes to the mission


class SecondLook:
    def __init__(self, settings: LookSettings) -> None:
        self._headings = read_headings(settings.vocabulary)
        self.names, self._most, self._in_use = list(self._headings), settings.most_tracks, threading.Lock()
        if not is_fetched():
            raise UnavailableError("its model is not here; `o2exp fetch` gets it")
        try:
            from o2exp_ros.inference.siglip.encoders import Siglip
        except ImportError as error:  # a GPU server may lack OpenVINO
            raise UnavailableError(f"it needs the library {error.name}") from error
        self._siglip = Siglip(siglip_folder())
        self._phrases = self._siglip.embed_phrases(self.names)

    def _embed(self, crop: TrackCrop) -> np.ndarray:
        """Zeros for a crop that cannot be looked at, so that it is not tried again."""
        try:
            return self._siglip.embed_boxes(decode_image(crop.jpeg, "its crop"), crop.xyxy[None])[0]
        except (InputError, RuntimeError, cv2.error) as error:
            _log.warning("track %d gets no second look: %s", crop.track, error)
            return np.zeros(self._phrases.shape[1], np.float32)

    def catch_up(self, store: Store, stop: Callable[[], bool] = lambda: False) -> None:
        """Look at the tracks that are due, the likeliest first. Two threads may call it."""
        with self._in_use:
            crops = store.crops_to_look_at(EMBEDDER, self._most)
            for start in range(0, len(crops), _BATCH):
                if stop():
                    break
                store.add_embeddings(
                    EMBEDDER, {crop.track: self._embed(crop) for crop in crops[start : start + _BATCH]}
                )

    def opinions(self, store: Store, tracks: np.ndarray, base_classes: Sequence[ClassInfo]) -> Opinions:
        """For samples of these tracks."""
        self.catch_up(store)
        seen, logits = store.embeddings(EMBEDDER), np.full((len(tracks), len(self.names)), np.nan, np.float32)
        if rows := [row for row, track in enumerate(tracks.tolist()) if track in seen and seen[track].any()]:
            logits[rows] = (
                LOGIT_SCALE * np.array([seen[track] for track in tracks[rows].tolist()]) @ self._phrases.T
            )
        meanings = {name_key(info.name): info.id for info in base_classes} | {BACKGROUND_HEADING: BACKGROUND}
        return Opinions(
            logits, np.array([meanings.get(heading, UNKNOWN) for heading in self._headings.values()])
        )


def second_look(settings: LookSettings) -> SecondLook | None:
    """None if it is switched off, or its model is absent or damaged. Nothing is downloaded."""
    try:
        return SecondLook(settings) if settings.most_tracks else None
    except UnavailableError as error:
        _log.warning("going on without the second look: %s", error)
        return None
