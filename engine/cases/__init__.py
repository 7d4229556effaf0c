"""Slide search: the memory bank, its queries and its training."""
