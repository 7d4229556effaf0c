CREATE TABLE jobs (
    job_id VARCHAR PRIMARY KEY,
    title VARCHAR NOT NULL,
    task VARCHAR NOT NULL,       -- module:function
    arguments VARCHAR NOT NULL,  -- a JSON object, or empty once the job cannot be run again
    state VARCHAR NOT NULL,
    pid BIGINT NOT NULL,
    queued_at DOUBLE NOT NULL,   -- times are seconds since 1970
    started_at DOUBLE,
    finished_at DOUBLE,
    fraction DOUBLE NOT NULL,
    message VARCHAR NOT NULL,
    notes VARCHAR[] NOT NULL,
    cancelling BOOLEAN NOT NULL
);
