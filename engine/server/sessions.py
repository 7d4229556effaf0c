"""A browser's time signed in, and the WebSockets that end with it."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send


@dataclass(frozen=True)
class Session:
    """The cookie holds `key`, which is worth nothing once the session has ended."""

    key: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    async def stream(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a WebSocket. Once the session ends it is closed, and nothing passes either way."""

        async def receive_until_ended() -> Message:
            message = await receive()
            if self.ended.is_set():
                return {"type": "websocket.disconnect", "code": WS_1008_POLICY_VIOLATION}
            return message

        async def send_until_ended(message: Message) -> None:
            if not self.ended.is_set():
                await send(message)

        async def close_at_the_end() -> None:
            await self.ended.wait()
            with suppress(OSError, RuntimeError):  # The browser closed it first.
                await send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION})

        closing = asyncio.create_task(close_at_the_end())
        try:
            await app(scope, receive_until_ended, send_until_ended)
        finally:
            if self.ended.is_set():
                await closing
            closing.cancel()
