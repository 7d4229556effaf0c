"""The largest inputs accepted. Each is far above real use and is checked before any work."""

MAX_UPLOAD_MB = 2048
MAX_QUERY_PIXELS = 100_000_000
MAX_TABLE_ROWS = 1_000_000
MAX_HITS = 1000
MPP_RANGE = (0.02, 100.0)
"""The scales, in µm/px, that a user may state."""
