"""What `run.py` installs with. Only `locking` imports more than the standard library."""
