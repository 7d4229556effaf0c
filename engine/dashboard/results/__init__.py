"""The Results page: answers, on the tissue and as files."""
