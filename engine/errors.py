"""The error that users are meant to read."""


class SlideScoutError(Exception):
    """A fault the user can mend. Its one-line message names the input, the cause and the remedy."""
