-- The vector folders that an audit has met. A bag's `sketch` is its patches' smallest hashes.
CREATE TABLE audit_slides (
    slide_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    checked BOOLEAN NOT NULL,
    sketch BIGINT[]
);

-- Slides with the same tissue, by the vectors under `keys`. Conflicts follow from today's labels.
CREATE TABLE audit_twins (
    slide_ids VARCHAR[] NOT NULL,
    keys VARCHAR[] NOT NULL,
    overlap DOUBLE NOT NULL,
    regions DOUBLE[][] NOT NULL,  -- x, y, width, height, angle and mirrored, as is the next
    close_ups DOUBLE[][] NOT NULL
);

CREATE TABLE audit_outliers (
    slide_id VARCHAR NOT NULL,
    "column" VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    resembles VARCHAR NOT NULL
);

CREATE TABLE audit_decisions (
    finding_id VARCHAR PRIMARY KEY,
    slide_ids VARCHAR[] NOT NULL,
    state VARCHAR NOT NULL  -- 'resolved' or 'dismissed'
);
