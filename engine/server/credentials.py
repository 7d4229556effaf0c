"""What a visitor must know to be let in: this start's token, or the owner's password."""

import asyncio
import getpass
import os
import secrets
import sys
from dataclasses import dataclass, field

from engine.errors import SlideScoutError

PASSWORD_VARIABLE = "SLIDESCOUT_PASSWORD"
TOKEN_FIELD = "token"

_SHORTEST_PASSWORD = 8
_SECONDS_AFTER_WRONG_PASSWORD = 1.0


@dataclass(frozen=True)
class Secret:
    """A new token, unless it is given the `text` of a password."""

    text: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)
    is_password: bool = False
    _one_attempt_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def noun(self) -> str:
        """What the visitor is asked for."""
        return "password" if self.is_password else "token"

    async def matches(self, offered: bytes) -> bool:
        """Whether that is the secret. A password can be guessed, so wrong ones hold up the next."""
        async with self._one_attempt_at_a_time:
            right = secrets.compare_digest(offered, self.text.encode())
            if self.is_password and not right:
                await asyncio.sleep(_SECONDS_AFTER_WRONG_PASSWORD)
        return right


def choose_secret(network: bool) -> Secret:
    """The owner's password if there is one, as there must be on a network, or else a token."""
    password = os.environ.get(PASSWORD_VARIABLE, "")
    if network and not password and sys.stdin.isatty():
        password = getpass.getpass("Choose a password for the dashboard: ")
    if network and len(password) < _SHORTEST_PASSWORD:
        raise SlideScoutError(
            f"Serving to the network takes a password of {_SHORTEST_PASSWORD} characters or more. "
            f"Set {PASSWORD_VARIABLE}, or start from a terminal to be asked for one."
        )
    return Secret(password, is_password=True) if password else Secret()
