"""Checking a cohort for repeated tissue, conflicting labels, leaks and misfits."""
