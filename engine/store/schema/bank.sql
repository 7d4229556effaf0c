CREATE TABLE slide_models (
    set_name VARCHAR PRIMARY KEY,
    trained TIMESTAMP NOT NULL,  -- UTC
    weights BLOB NOT NULL,
    report VARCHAR NOT NULL  -- JSON
);

-- Slides whose labels shaped a set's model: its weights ('train') or its calibration ('val').
-- `set_name` may also name a patch selector, or the weights file of a fine-tuned encoder.
CREATE TABLE model_slides (
    set_name VARCHAR NOT NULL,
    slide_id VARCHAR NOT NULL,
    part VARCHAR NOT NULL,
    held_out_label VARCHAR,  -- from a model that never saw the patient
    held_out_confidence DOUBLE
);

CREATE TABLE patch_selectors (name VARCHAR PRIMARY KEY, weights BLOB NOT NULL);

CREATE TABLE bank_slides (
    slide_id VARCHAR PRIMARY KEY,
    joined TIMESTAMP NOT NULL,  -- UTC
    by_query BOOLEAN NOT NULL
);

-- What the serving model makes of the bag under `key`. Confirmed labels are in `slides` alone.
CREATE TABLE bank_vectors (
    set_name VARCHAR NOT NULL,
    slide_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    pooled BLOB NOT NULL,  -- little-endian float32, as are the next two
    embedding BLOB NOT NULL,
    logits BLOB NOT NULL
);
