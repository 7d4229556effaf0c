CREATE TABLE searches (
    search_id VARCHAR PRIMARY KEY,
    searched_at DOUBLE NOT NULL,  -- seconds since 1970
    title VARCHAR NOT NULL,
    preview BLOB,                 -- a small JPEG of the query
    image BLOB,                   -- a large one
    content VARCHAR NOT NULL,     -- the request and its result, as JSON
    slide_ids VARCHAR[] NOT NULL
);
