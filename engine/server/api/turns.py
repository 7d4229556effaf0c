"""The API's limits: how large a request may be, how many may wait, and how many are worked on."""

import asyncio
from collections.abc import AsyncIterator

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from engine.server.refusals import json_error

MOST_BODY_MB = 100
MOST_REQUESTS = 64
AT_ONCE = 4


class Admission:
    """Refuses a request that is too large, or one too many, before reading it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._admitted = app, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        most, received = MOST_BODY_MB * 2**20, 0
        too_large = (
            f"A request holds up to {MOST_BODY_MB} MB. Send a smaller picture, or index the file "
            "and name its slide."
        )

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:  # It was sent in chunks, with no stated length.
                raise HTTPException(413, too_large)
            return message

        if int(Headers(scope=scope).get("content-length", 0)) > most:
            await json_error(too_large, 413)(scope, receive, send)
        elif self._admitted >= MOST_REQUESTS:
            busy = f"{MOST_REQUESTS} requests are under way or waiting. Ask again in a moment."
            await json_error(busy, 429, {"Retry-After": "2"})(scope, receive, send)
        else:
            self._admitted += 1
            try:
                await self._app(scope, receive_within_limit, send)
            finally:
                self._admitted -= 1


class Turns:
    """A request that waits holds no thread, so the dashboard's pictures are not held up."""

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(AT_ONCE)

    async def take(self, request: Request) -> AsyncIterator[None]:
        """Wait for a turn. A caller who has given up meanwhile costs no work."""
        async with self._free:
            if await request.is_disconnected():
                raise HTTPException(408, "The caller has gone.")
            yield
