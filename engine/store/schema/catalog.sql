CREATE TABLE settings (name VARCHAR PRIMARY KEY, value VARCHAR NOT NULL);

CREATE TABLE slides (
    slide_id VARCHAR PRIMARY KEY,
    path VARCHAR NOT NULL,
    content_id VARCHAR NOT NULL,
    has_pixels BOOLEAN NOT NULL,
    width BIGINT NOT NULL,
    height BIGINT NOT NULL,
    origin BIGINT[] NOT NULL,
    mpp DOUBLE,
    mpp_source VARCHAR NOT NULL,
    patient VARCHAR,
    site VARCHAR,
    hospital VARCHAR,
    label VARCHAR,
    columns VARCHAR NOT NULL,  -- a JSON object of text
    generated BOOLEAN NOT NULL,
    warnings VARCHAR[] NOT NULL,
    file_stamp VARCHAR NOT NULL,
    provenance VARCHAR NOT NULL,  -- JSON
    changed BIGINT DEFAULT 0
);

CREATE TABLE embedding_sets (
    name VARCHAR PRIMARY KEY,
    method VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    weights VARCHAR,
    mpp DOUBLE NOT NULL,
    stride INTEGER NOT NULL,
    selector VARCHAR,
    projection VARCHAR,
    fitted_on BIGINT NOT NULL,
    frozen BOOLEAN NOT NULL
);

CREATE TABLE members (
    set_name VARCHAR NOT NULL,
    slide_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    count BIGINT NOT NULL,
    mpp DOUBLE,
    changed BIGINT DEFAULT 0,
    PRIMARY KEY (set_name, slide_id)
);

-- A file has a row for each of its scenes that failed.
CREATE TABLE failures (path VARCHAR NOT NULL, error VARCHAR NOT NULL);

-- A digest of each removed slide's content, for as long as earlier work could bring it back.
CREATE TABLE removals (digest VARCHAR NOT NULL, removed_at DOUBLE NOT NULL);
