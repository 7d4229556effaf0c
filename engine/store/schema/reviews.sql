-- Confirmed labels that a reviewer has kept against the model. Both labels are folded.
CREATE TABLE upheld_labels (
    slide_id VARCHAR NOT NULL,
    "column" VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted_label VARCHAR NOT NULL
);
