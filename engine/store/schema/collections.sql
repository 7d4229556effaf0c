-- A collection lasts for as long as it holds a hit.
CREATE TABLE collected (
    collection VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    slide_id VARCHAR NOT NULL,
    content VARCHAR NOT NULL,  -- the hit, as JSON
    note VARCHAR NOT NULL
);
