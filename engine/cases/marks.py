"""The words that go beside a doubtful prediction, wherever one is shown."""


def marks_text(unusual: bool, unsure: bool) -> str | None:
    """The marks that apply, or None."""
    return ", ".join(("unusual",) * unusual + ("unsure",) * unsure) or None
