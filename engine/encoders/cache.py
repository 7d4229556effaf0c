"""The user's folder of downloaded weights and built graphs, shared by all archives."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from engine.errors import SlideScoutError

CACHE_VARIABLE = "SLIDESCOUT_CACHE"


def cache_folder() -> Path:
    """Give the folder, which may not exist yet and is always safe to delete."""
    chosen = os.environ.get(CACHE_VARIABLE)
    return Path(chosen) if chosen else user_cache_path("slidescout", appauthor=False)


def unwritable_cache(error: OSError) -> SlideScoutError:
    """Word a failure to write there."""
    return SlideScoutError(
        f"{cache_folder()}: the encoder cannot be cached here ({error.strerror}). "
        f"Set {CACHE_VARIABLE} to a writable folder with free space."
    )
