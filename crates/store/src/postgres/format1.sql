-- Every bytea but `data` is a protobuf message of `brine_ledger::records`, or of `entry.rs`.

CREATE SCHEMA IF NOT EXISTS brine;

-- One row, which each commit changes.
CREATE TABLE brine.head (
    format integer NOT NULL,
    master_key text,
    last_commit bigint NOT NULL DEFAULT 0,
    committed_at timestamptz NOT NULL DEFAULT now(),
    meta bytea NOT NULL DEFAULT '',
    job_bytes bigint NOT NULL DEFAULT 0,
    event_bytes bigint NOT NULL DEFAULT 0
);
INSERT INTO brine.head (format) VALUES (0);

CREATE SEQUENCE brine.sessions AS integer CYCLE;

-- The latest commits, for the masters that did not make them.
CREATE TABLE brine.commits (number bigint PRIMARY KEY, entry bytea NOT NULL);

-- Keys, tokens, grains, the mine, seats and leases.
CREATE TABLE brine.records (
    kind text COLLATE "C",
    name text COLLATE "C",
    record bytea NOT NULL,
    PRIMARY KEY (kind, name)
);

CREATE TABLE brine.jobs (
    jid text COLLATE "C" PRIMARY KEY,
    request_id text COLLATE "C" NOT NULL UNIQUE,
    is_open boolean NOT NULL DEFAULT false,
    bytes bigint NOT NULL DEFAULT 0,
    state bytea NOT NULL DEFAULT '',
    spec bytea NOT NULL
);
CREATE INDEX ON brine.jobs (jid) WHERE is_open;

CREATE TABLE brine.runs (
    jid text COLLATE "C",
    minion text COLLATE "C",
    change bigint NOT NULL,
    -- The length of its output, if that is short enough to be read with it.
    short_output integer NOT NULL,
    status integer NOT NULL,
    -- The status that the latest write expected.
    was integer,
    record bytea NOT NULL,
    PRIMARY KEY (jid, minion)
);
CREATE INDEX ON brine.runs (jid, change) WHERE change > 0;

CREATE TABLE brine.output (
    jid text COLLATE "C",
    minion text COLLATE "C",
    position bigint,
    data bytea NOT NULL,
    PRIMARY KEY (jid, minion, position)
);

-- Deleted jobs whose output is still there.
CREATE TABLE brine.rubbish (jid text COLLATE "C" PRIMARY KEY);

CREATE TABLE brine.events (last bigint PRIMARY KEY, page bytea NOT NULL);

CREATE TABLE brine.parcels (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    touched_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE brine.pieces (
    parcel text COLLATE "C" REFERENCES brine.parcels ON DELETE CASCADE,
    stream text COLLATE "C",
    position bigint,
    data bytea NOT NULL,
    PRIMARY KEY (parcel, stream, position)
);

-- Compressing would cost more than the rest of a commit, while other masters wait.
ALTER TABLE brine.commits ALTER entry SET STORAGE EXTERNAL;
ALTER TABLE brine.events ALTER page SET STORAGE EXTERNAL;
ALTER TABLE brine.output ALTER data SET STORAGE EXTERNAL;
ALTER TABLE brine.pieces ALTER data SET STORAGE EXTERNAL;
ALTER TABLE brine.records ALTER record SET STORAGE EXTERNAL;

-- Ends the transaction of a compare-and-set that has failed, with no round trip before the COMMIT.
CREATE FUNCTION brine.expect(found_rows bigint, wanted_rows bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF found_rows <> wanted_rows THEN
        RAISE serialization_failure USING MESSAGE = 'another writer has changed a row';
    END IF;
END $$;
