"""What a check of the installation or the archive finds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """One thing checked. A `problem` needs the user, and its detail says what to do."""

    check: str
    status: Literal["ok", "repaired", "problem"]
    detail: str
