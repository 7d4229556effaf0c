"""Opening the owner's browser. Any account can read a command line, so no token goes on one."""

import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path

_SNAPS = Path("/snap/bin")


@contextmanager
def opened_in_browser(address: str) -> Iterator[None]:
    """Open a page that leads to the address. It is private, and deleted when the block ends."""
    # A browser from a snap, as on Ubuntu, has a /tmp of its own and is kept from hidden folders.
    parent = Path.home() if _SNAPS.is_dir() else None
    with tempfile.TemporaryDirectory(
        prefix="slidescout-", dir=parent, ignore_cleanup_errors=True
    ) as folder:
        page = Path(folder, "open.html")
        page.write_text(
            '<!doctype html><meta charset="utf-8"><title>SlideScout</title>'
            f'<meta http-equiv="refresh" content="0; url={escape(address)}">'
            f'<a href="{escape(address)}">Open SlideScout</a>',
            "utf-8",
        )
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
