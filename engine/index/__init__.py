"""Nearest-neighbour search. The only package that uses FAISS."""
