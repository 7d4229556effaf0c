"""Concepts: teaching a tissue type by example, then finding and measuring it."""
