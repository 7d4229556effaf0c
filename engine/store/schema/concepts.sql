CREATE TABLE concepts (
    concept_id VARCHAR PRIMARY KEY,
    name VARCHAR NOT NULL,
    colour INTEGER NOT NULL,  -- its place in the palette
    threshold DOUBLE NOT NULL
);

-- Changes to a concept are numbered, so that they can be undone in turn.
CREATE TABLE concept_examples (
    concept_id VARCHAR NOT NULL,
    example_id VARCHAR NOT NULL,
    slide_id VARCHAR,  -- none for a picture
    content VARCHAR NOT NULL,  -- as JSON
    picture BLOB,  -- WebP, opaque where it is the example
    added_in INTEGER NOT NULL,
    dropped_in INTEGER
);

-- These can be learnt again from the examples.
CREATE TABLE concept_models (
    concept_id VARCHAR NOT NULL,
    features VARCHAR NOT NULL,
    recipe VARCHAR NOT NULL,
    slide_ids VARCHAR[] NOT NULL,
    arrays BLOB NOT NULL
);

CREATE TABLE concept_measurements (
    concept_id VARCHAR NOT NULL,
    slide_id VARCHAR NOT NULL,
    versions VARCHAR NOT NULL,  -- of the concepts measured together, by id, as JSON
    basis VARCHAR NOT NULL,  -- a digest of the encoder, the scale and the slide's state
    content VARCHAR NOT NULL  -- the figures, as JSON
);
