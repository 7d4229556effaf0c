"""`requirements.lock`: exact versions, in groups that are installed when they are needed."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

NAME = "requirements.lock"
_HEADER = "# Written by `python run.py lock`, from requirements.txt and pyproject.toml."


def read_lock(root: Path) -> dict[str, list[str]]:
    """Give each group's lines, which are requirements as pip reads them."""
    text = (root / NAME).read_text(encoding="utf-8")
    _, *parts = re.split(r"^# \[(.+)\]$", text, flags=re.MULTILINE)
    groups = zip(parts[::2], parts[1::2], strict=True)
    return {group: lines.strip().splitlines() for group, lines in groups}


def write_lock(root: Path, groups: Mapping[str, Sequence[str]]) -> None:
    """Write them so that pip can also take the whole file as constraints."""
    parts = ["\n".join([f"# [{group}]", *lines]) for group, lines in groups.items()]
    (root / NAME).write_text("\n\n".join([_HEADER, *parts]) + "\n", "utf-8", newline="\n")
