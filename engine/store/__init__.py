"""The archive on disk: the DuckDB catalog and the vector files. Only this package writes SQL."""
