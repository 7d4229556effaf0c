"""Checking the installation and the archive, and repairing what can be derived."""
