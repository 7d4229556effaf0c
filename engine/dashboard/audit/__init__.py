"""The Audit page: what may be wrong in a cohort, with the pictures that show it."""
