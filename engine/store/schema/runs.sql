CREATE TABLE runs (
    run_id VARCHAR PRIMARY KEY,
    kind VARCHAR NOT NULL,
    finished_at DOUBLE NOT NULL,  -- seconds since 1970
    title VARCHAR NOT NULL,
    settings VARCHAR NOT NULL,    -- a JSON object
    notes VARCHAR[] NOT NULL,
    generated BOOLEAN NOT NULL
);

-- What trials cannot tell: how many queries each method was asked, and a sweep's costs.
CREATE TABLE run_figures (
    run_id VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    split_by VARCHAR NOT NULL,
    subset VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE NOT NULL,
    low DOUBLE,
    high DOUBLE,
    queries BIGINT NOT NULL,
    patients BIGINT NOT NULL
);

-- What the figures were computed from: one row for each method and query.
CREATE TABLE run_trials (
    run_id VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    slide_ids VARCHAR[] NOT NULL,
    content VARCHAR NOT NULL  -- JSON
);
