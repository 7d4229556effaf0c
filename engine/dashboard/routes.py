"""The dashboard's own files, and the addresses by which its pages reach the server."""

from pathlib import Path

from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

STATIC = Path(__file__).parent / "static"
SIGN_OUT = "/sign-out"
VIEWER_FILES = Mount("/viewer", StaticFiles(directory=STATIC / "viewer"))
