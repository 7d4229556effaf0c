"""The slide model: AttentionMIL, CLAM and their training. Reads no files."""
