-- A small mission, as format 1 was written.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE counted_frames (fingerprint BLOB PRIMARY KEY) WITHOUT ROWID;
INSERT INTO "counted_frames" VALUES(X'6162');
CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stamp_ns INTEGER NOT NULL,
    sha256 TEXT NOT NULL UNIQUE,
    stored INTEGER NOT NULL DEFAULT 1
);
INSERT INTO "keyframes" VALUES(1,0,'5feceb66ffc86f38d952786c6d696c79c2dbc239dd4e91b46729d73a27fb57e9',1);
CREATE TABLE models (
    version INTEGER PRIMARY KEY,
    created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
    sha256 TEXT NOT NULL
);
INSERT INTO "models" VALUES(0,'2027-01-01T02:40:44Z','ce9f3066cfc62bc840820d377729f6c1d9f64275d1698a74031f89d93cd8c6ab');
INSERT INTO "models" VALUES(1,'2027-01-01T02:40:44Z','e2511c381d6c59b5e1dcb482e452413a928f69ad88068a4484a4fad9596113b2');
CREATE TABLE progress (last_judged INTEGER NOT NULL);
INSERT INTO "progress" VALUES(2);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    keyframe INTEGER NOT NULL REFERENCES keyframes,
    track INTEGER NOT NULL,
    label INTEGER NOT NULL,
    score REAL NOT NULL,
    x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL,
    embedding BLOB NOT NULL
);
INSERT INTO "samples" VALUES(1,1,1,1,0.5,10.0,20.0,50.0,70.0,X'003C003C003C');
INSERT INTO "samples" VALUES(2,1,2,-1,0.5,10.0,20.0,50.0,70.0,X'003C003C003C');
INSERT INTO "samples" VALUES(3,1,-1,-2,0.0,10.0,20.0,50.0,70.0,X'003C003C003C');
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY,
    first_stamp_ns INTEGER NOT NULL,
    label INTEGER NOT NULL,
    lead INTEGER NOT NULL
);
INSERT INTO "tracks" VALUES(0,7,0,1);
INSERT INTO "tracks" VALUES(1,7,1,1);
INSERT INTO "tracks" VALUES(2,7,-1,1);
CREATE INDEX samples_by_label ON samples (label, track, score, keyframe);
CREATE INDEX samples_by_keyframe ON samples (keyframe, label);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('keyframes',1);
INSERT INTO "sqlite_sequence" VALUES('samples',3);
COMMIT;
