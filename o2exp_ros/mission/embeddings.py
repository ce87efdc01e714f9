"""The tracks' embeddings, in eight bits, each with the id of the embedder that made it."""

import numpy as np

from o2exp_ros.mission.reader import Mission


def embedder_number(mission: Mission, embedder: str) -> int:
    mission.rows("INSERT OR IGNORE INTO embedders (name) VALUES (?)", embedder)
    return int(mission.value("SELECT id FROM embedders WHERE name = ?", embedder))


def store_embedding(mission: Mission, track: int, embedder: str, embedding: np.ndarray) -> None:
    scale = max(float(np.abs(embedding).max()), 1e-9) / 127
    codes = np.round(embedding / scale).astype(np.int8).tobytes()
    insert = "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?)"
    mission.rows(insert, track, embedder_number(mission, embedder), scale, codes)


def read_embeddings(mission: Mission, embedder: str, condition: str = "true") -> dict[int, np.ndarray]:
    """By track, of those that meet the SQL condition."""
    query = "SELECT track, scale, codes FROM embeddings JOIN embedders ON embedder = id WHERE name = ?"
    rows = mission.rows(f"{query} AND {condition}", embedder)
    return {track: np.frombuffer(codes, np.int8) * np.float32(scale) for track, scale, codes in rows}
