"""The rankings of other slide search engines, run on the archive's own features."""
