"""The mission's database, as the steps from each format to the next. A released step never changes."""

import sqlite3

_FIRST = """
CREATE TABLE models (
    version INTEGER PRIMARY KEY,
    created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
    sha256 TEXT NOT NULL
);
CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stamp_ns INTEGER NOT NULL,
    sha256 TEXT NOT NULL UNIQUE,
    stored INTEGER NOT NULL DEFAULT 1
);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    keyframe INTEGER NOT NULL REFERENCES keyframes,
    track INTEGER NOT NULL,
    label INTEGER NOT NULL,
    score REAL NOT NULL,
    x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL,
    embedding BLOB NOT NULL
);
CREATE INDEX samples_by_label ON samples (label, track, score, keyframe);
CREATE INDEX samples_by_keyframe ON samples (keyframe, label);
CREATE TABLE progress (last_judged INTEGER NOT NULL);
INSERT INTO progress VALUES (0);
CREATE TABLE counted_frames (fingerprint BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY,
    first_stamp_ns INTEGER NOT NULL,
    label INTEGER NOT NULL,
    lead INTEGER NOT NULL
);
"""
_SURVEY = """
CREATE TABLE sightings (
    track INTEGER PRIMARY KEY REFERENCES tracks,
    stamp_ns INTEGER NOT NULL,
    score REAL,
    merit REAL,
    x0 REAL, y0 REAL, x1 REAL, y1 REAL,
    depth REAL, altitude REAL, roll REAL, pitch REAL, yaw REAL,
    east REAL, north REAL, latitude REAL, longitude REAL, tilt REAL,
    seabed_east REAL, seabed_north REAL, seabed_depth REAL, seabed_latitude REAL, seabed_longitude REAL,
    size REAL
);
INSERT INTO sightings (track, stamp_ns) SELECT id, first_stamp_ns FROM tracks;
ALTER TABLE tracks ADD COLUMN seconds REAL;
CREATE TABLE views (stamp_ns INTEGER NOT NULL, tracks BLOB NOT NULL);
CREATE TABLE states (second INTEGER PRIMARY KEY, depth REAL, east REAL, north REAL);
CREATE TABLE portraits (
    track INTEGER PRIMARY KEY,
    label INTEGER NOT NULL,
    score REAL NOT NULL,
    x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL,
    jpeg BLOB NOT NULL
);
ALTER TABLE models ADD COLUMN note TEXT;
ALTER TABLE models ADD COLUMN copy_of INTEGER;
ALTER TABLE models ADD COLUMN classes TEXT;
ALTER TABLE models ADD COLUMN rolled_back TEXT NOT NULL DEFAULT '[]';
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
    action TEXT NOT NULL,
    facts TEXT NOT NULL,
    words TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE VIEW removed_tracks AS SELECT json_extract(facts, '$[1]') FROM actions
    WHERE action = 'remove' AND NOT undone AND json_extract(facts, '$[0]') = 'track';
CREATE VIEW removed_samples AS SELECT json_extract(facts, '$[1]') FROM actions
    WHERE action = 'remove' AND NOT undone AND json_extract(facts, '$[0]') = 'sample';
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
_STEPS = (_FIRST, _SURVEY)
FORMAT_VERSION = len(_STEPS)


def migrate(db: sqlite3.Connection) -> None:
    """Bring an empty or older database to the present format. Each step is all or nothing."""
    (found,) = db.execute("PRAGMA user_version").fetchone()
    for version, step in enumerate(_STEPS[found:], found + 1):
        db.executescript(f"BEGIN; {step} PRAGMA user_version = {version}; COMMIT;")
