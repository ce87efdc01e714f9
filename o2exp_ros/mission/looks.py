"""What the second look takes from a mission and leaves in it, in its caller's transaction."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from o2exp_ros.mission.embeddings import read_embeddings
from o2exp_ros.mission.reader import LEARNED, REMOVED, SUGGESTIONS, WAITING, Mission
from o2exp_ros.mission.updates import TrackCrop


def crops_to_look_at(mission: Mission, embedder: str, most: int) -> list[TrackCrop]:
    """Of the `most` best tracks that wait for a class, those that the embedder has not seen, best first."""
    rolled_back = f"({LEARNED} AND class IN ({', '.join(map(str, mission.orphaned()))}))"  # they wait again
    query = f"""SELECT track, x0, y0, x1, y1, jpeg FROM (
                    SELECT track, max(score) AS best FROM samples
                    WHERE ({WAITING} OR {rolled_back}) AND NOT {REMOVED}
                        AND track IN (SELECT track FROM crops)
                    GROUP BY track ORDER BY best DESC, track LIMIT ?
                ) JOIN crops USING (track) WHERE NOT EXISTS (
                    SELECT 1 FROM embeddings JOIN embedders ON embedder = id
                    WHERE embeddings.track = crops.track AND name = ?
                ) ORDER BY best DESC, track"""
    rows = mission.rows(query, most, embedder)
    return [TrackCrop(track, np.array(xyxy, np.float32), jpeg) for track, *xyxy, jpeg in rows]


def sampled_embeddings(mission: Mission, embedder: str) -> dict[int, np.ndarray]:
    """Of the tracks that have samples."""
    return read_embeddings(mission, embedder, "track IN (SELECT track FROM samples)")


def note_suggestions(mission: Mission, suggestions: Mapping[int, Sequence[str]]) -> None:
    for label, names in suggestions.items():
        mission.rows("INSERT OR REPLACE INTO facts VALUES (?, ?)", f"{SUGGESTIONS}{label}", json.dumps(names))
