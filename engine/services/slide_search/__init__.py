"""The part of `Archive` that finds similar cases, trains, and keeps the memory bank."""
