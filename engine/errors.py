"""The error that users are meant to read."""

from pathlib import Path

from engine.notes import Note, Remedy


class SlideScoutError(Exception):
    """A fault the user can mend. Its one-line message names the input, the cause and the remedy."""

    def __init__(self, cause: str, remedy: Remedy | None = None) -> None:
        self.note = Note(cause, remedy)
        super().__init__(str(self.note))


def unwritable(folder: Path, error: OSError) -> SlideScoutError:
    """The error for an archive that the system will not write to."""
    return SlideScoutError(
        f"{folder} cannot be written to ({error.strerror or error}). Free some space or mend its "
        "permissions, and run this again: finished slides are kept."
    )


def read_only(folder: Path) -> SlideScoutError:
    """The error for a change to an archive that can only be read."""
    return SlideScoutError(
        f"{folder} is read-only, so it can be searched but not changed. "
        "Copy it to a folder that you may write to."
    )
