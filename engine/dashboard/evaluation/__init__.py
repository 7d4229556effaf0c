"""The parts of the Metrics, Calibration and Reader study pages."""
