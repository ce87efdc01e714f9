"""The mission's database, as the steps from each format to the next. A released step never changes."""

import json
import sqlite3

import numpy as np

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
# Format 2 kept boxes in shares of a frame whose size it did not note. Its frames have no width or height.
_OBSERVATIONS = """
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    kind TEXT,
    key TEXT,
    location TEXT,
    options TEXT,
    width INTEGER,
    height INTEGER,
    start_ns INTEGER,
    end_ns INTEGER,
    settings TEXT,
    model INTEGER,
    last_read REAL NOT NULL DEFAULT 0
);
INSERT INTO recordings (id, name, options, start_ns, end_ns)
    SELECT 1, 'earlier footage', (SELECT value FROM facts WHERE name = 'recording'),
           first * 1000000000, (last + 1) * 1000000000
    FROM (SELECT min(second) AS first, max(second) AS last
          FROM (SELECT second FROM states UNION ALL SELECT first_stamp_ns / 1000000000 FROM tracks))
    WHERE first NOT NULL OR EXISTS (SELECT 1 FROM facts WHERE name = 'recording');
DELETE FROM facts WHERE name = 'recording';

CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    recording INTEGER NOT NULL REFERENCES recordings,
    number INTEGER,
    stamp_ns INTEGER NOT NULL,
    fingerprint BLOB,
    image TEXT,
    width INTEGER,
    height INTEGER,
    depth REAL, altitude REAL, roll REAL, pitch REAL, yaw REAL,
    east REAL, north REAL, latitude REAL, longitude REAL, tilt REAL
);
CREATE TABLE detections (
    frame INTEGER NOT NULL REFERENCES frames,
    number INTEGER NOT NULL,
    frames INTEGER NOT NULL,
    track INTEGER,
    class INTEGER,
    score REAL,
    x0 INTEGER, y0 INTEGER, x1 INTEGER, y1 INTEGER,
    PRIMARY KEY (frame, number)
) WITHOUT ROWID;
INSERT INTO frames (id, recording, stamp_ns) SELECT rowid, 1, stamp_ns FROM views;
INSERT INTO detections (frame, number, frames, track)
    SELECT views.rowid, key, 1, value FROM views, json_each(int64s_as_json(views.tracks));
INSERT INTO frames (recording, stamp_ns, depth, east, north)
    SELECT 1, second * 1000000000, depth, east, north FROM states;

CREATE TABLE new_tracks (
    id INTEGER PRIMARY KEY,
    recording INTEGER NOT NULL REFERENCES recordings,
    first_stamp_ns INTEGER NOT NULL,
    seconds REAL,
    weight REAL NOT NULL,
    merit REAL,
    frame INTEGER REFERENCES frames,
    score REAL,
    x0 REAL, y0 REAL, x1 REAL, y1 REAL,
    seabed_east REAL, seabed_north REAL, seabed_depth REAL, seabed_latitude REAL, seabed_longitude REAL,
    size REAL
);
INSERT INTO new_tracks
    SELECT id, 1, first_stamp_ns, seconds, max(lead, 1), merit,
           (SELECT coalesce(max(id), 0) + 1 FROM frames) + id, score, x0, y0, x1, y1,
           seabed_east, seabed_north, seabed_depth, seabed_latitude, seabed_longitude, size
    FROM tracks LEFT JOIN sightings ON track = id;
INSERT INTO frames (id, recording, stamp_ns,
                    depth, altitude, roll, pitch, yaw, east, north, latitude, longitude, tilt)
    SELECT frame, 1, coalesce(stamp_ns, first_stamp_ns),
           depth, altitude, roll, pitch, yaw, east, north, latitude, longitude, tilt
    FROM new_tracks LEFT JOIN sightings ON track = id;
CREATE INDEX frames_by_number ON frames (recording, number);
CREATE INDEX frames_by_fingerprint ON frames (fingerprint);
CREATE TABLE evidence (
    track INTEGER NOT NULL, class INTEGER NOT NULL, weight REAL NOT NULL, PRIMARY KEY (track, class)
) WITHOUT ROWID;
INSERT INTO evidence SELECT id, label, max(lead, 1) FROM tracks WHERE label >= 0;
CREATE TABLE assignments (
    track INTEGER NOT NULL, class INTEGER NOT NULL, model INTEGER NOT NULL, PRIMARY KEY (track, class)
) WITHOUT ROWID;
DROP TABLE sightings;
DROP TABLE tracks;
DROP TABLE views;
DROP TABLE states;
ALTER TABLE new_tracks RENAME TO tracks;

CREATE TABLE embedders (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
INSERT INTO embedders SELECT 1, 'trunk-turned/' || substr(sha256, 1, 12) FROM models WHERE version = 0;
CREATE TABLE crops (
    track INTEGER PRIMARY KEY,
    merit REAL NOT NULL,
    frame INTEGER REFERENCES frames,
    x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL,
    jpeg BLOB NOT NULL
);
CREATE TABLE embeddings (
    track INTEGER NOT NULL,
    embedder INTEGER NOT NULL REFERENCES embedders,
    scale REAL NOT NULL,
    codes BLOB NOT NULL,
    PRIMARY KEY (track, embedder)
);

DROP VIEW removed_tracks;
DROP VIEW removed_samples;
CREATE TABLE new_samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    keyframe INTEGER NOT NULL REFERENCES keyframes,
    track INTEGER,
    role INTEGER NOT NULL,
    class INTEGER,
    inherited INTEGER NOT NULL DEFAULT 0,
    score REAL NOT NULL,
    x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL,
    embedder INTEGER NOT NULL REFERENCES embedders,
    embedding BLOB NOT NULL
);
INSERT INTO sqlite_sequence SELECT 'new_samples', seq FROM sqlite_sequence WHERE name = 'samples';
INSERT INTO new_samples
    SELECT id, keyframe, iif(track < 0, NULL, track), CASE label WHEN -2 THEN 1 WHEN -4 THEN 2 ELSE 0 END,
           iif(label < 0, NULL, label),
           label >= 0 AND track >= 0 AND track NOT IN (SELECT id FROM tracks)
               AND EXISTS (SELECT 1 FROM facts WHERE name = 'inherited actions'),
           score, x0, y0, x1, y1, 1, embedding
    FROM samples;
DROP TABLE samples;
ALTER TABLE new_samples RENAME TO samples;
CREATE INDEX samples_by_class ON samples (role, class, track, score, keyframe);
CREATE INDEX samples_by_keyframe ON samples (keyframe, role, class, track);
CREATE INDEX samples_by_track ON samples (track);
ALTER TABLE progress ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE portraits RENAME COLUMN label TO class;

ALTER TABLE actions RENAME TO decisions;
ALTER TABLE decisions ADD COLUMN author TEXT;
ALTER TABLE decisions ADD COLUMN recording INTEGER;
UPDATE decisions SET recording = 1 WHERE action IN ('site', 'start_transect', 'end_transect');
CREATE VIEW removed_tracks AS SELECT json_extract(facts, '$[1]') FROM decisions
    WHERE action = 'remove' AND NOT undone AND json_extract(facts, '$[0]') = 'track';
CREATE VIEW removed_samples AS SELECT json_extract(facts, '$[1]') FROM decisions
    WHERE action = 'remove' AND NOT undone AND json_extract(facts, '$[0]') = 'sample';
CREATE TABLE lessons (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
    author TEXT,
    names TEXT NOT NULL,
    classes TEXT NOT NULL,
    boxes TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    outcome TEXT,
    image BLOB
);
"""
_STEPS = (_FIRST, _SURVEY, _OBSERVATIONS)
FORMAT_VERSION = len(_STEPS)


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def begin_migration(db: sqlite3.Connection) -> None:
    """Bring an empty or older database to the present format, in a transaction that is left open."""
    db.create_function("int64s_as_json", 1, lambda blob: json.dumps(np.frombuffer(blob, "<i8").tolist()))
    db.executescript(f"BEGIN; {''.join(_STEPS[format_of(db) :])} PRAGMA user_version = {FORMAT_VERSION};")
