"""Region search: from a query image to rotated rectangles on slides."""
