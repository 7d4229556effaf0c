"""The parts of `Archive`, each serving one subject over the store."""
