"""Choosing hits, and the page of those that were chosen."""
