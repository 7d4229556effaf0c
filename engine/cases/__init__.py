"""Slide search: patch selection, AttentionMIL, filters and the memory bank. Reads no files."""
