"""Sets of vectors: a file for each kind, what the kinds share, and the one chooser by role."""
