"""The Search page: the ways to put a question to the archive."""
