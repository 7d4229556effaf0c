"""The error that users are meant to read."""

from pathlib import Path


class SlideScoutError(Exception):
    """A fault the user can mend. Its one-line message names the input, the cause and the remedy."""


def unwritable(folder: Path, error: OSError) -> SlideScoutError:
    """The error for an archive that the system will not write to."""
    return SlideScoutError(
        f"{folder} cannot be written to ({error.strerror or error}). Free some space or mend its "
        "permissions, and run this again: finished slides are kept."
    )
