"""The mission's database. A change here needs a new version and a migration from the old ones."""

FORMAT_VERSION = 1

SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};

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
