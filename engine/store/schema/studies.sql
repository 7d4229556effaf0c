CREATE TABLE studies (
    study_id VARCHAR PRIMARY KEY,
    created_at DOUBLE NOT NULL,  -- seconds since 1970
    title VARCHAR NOT NULL,
    set_name VARCHAR NOT NULL,
    other_patients BOOLEAN NOT NULL,
    seed BIGINT NOT NULL
);

CREATE TABLE study_cases (
    study_id VARCHAR NOT NULL,
    number INTEGER NOT NULL,
    slide_ids VARCHAR[] NOT NULL,
    content VARCHAR NOT NULL  -- the query and its hits, as JSON
);

-- `scores` and `ranks` follow the search's own order of the hits, not the order shown.
CREATE TABLE study_ratings (
    study_id VARCHAR NOT NULL,
    number INTEGER NOT NULL,
    rater VARCHAR NOT NULL,
    scores INTEGER[] NOT NULL,
    ranks INTEGER[] NOT NULL,
    slide_ids VARCHAR[] NOT NULL
);
