"""The papers' experiments: queries, baselines, metrics and calibration."""
