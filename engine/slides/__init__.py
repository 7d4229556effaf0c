"""Opening slides and queries, reading any rectangle of them, and finding the tissue."""
