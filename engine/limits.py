"""The largest inputs accepted. Each is far above real use and is checked before any work."""

from engine.errors import SlideScoutError

MAX_UPLOAD_MB = 2048
MAX_QUERY_PIXELS = 100_000_000
MAX_TABLE_ROWS = 1_000_000
MAX_HITS = 1000
LARGEST_SEED = 2**32 - 1
MPP_RANGE = (0.02, 100.0)
"""The scales, in µm/px, that a user may state."""


def check_range(name: str, number: float, least: float, most: float) -> None:
    """Refuse a setting that is out of range."""
    if not least <= number <= most:
        raise SlideScoutError(f"The {name} cannot be {number}. Give {least:,} to {most:,}.")


def check_seed(seed: int) -> None:
    """Refuse a seed that NumPy or PyTorch would."""
    check_range("seed", seed, 0, LARGEST_SEED)


def check_hit_count(k: int) -> None:
    """Refuse a number of hits that cannot be given."""
    if not 1 <= k <= MAX_HITS:
        raise SlideScoutError(f"{k} hits cannot be listed. Ask for 1 to {MAX_HITS:,}.")


def check_mpp(mpp: float | None, what: str = "The scale") -> None:
    """Refuse a stated scale that no microscope image has."""
    low, high = MPP_RANGE
    if mpp is not None and not low <= mpp <= high:
        raise SlideScoutError(
            f"{what} is {mpp:g} µm/px. Give a value from {low:g} to {high:g}: "
            "a 20x scan is about 0.5."
        )
