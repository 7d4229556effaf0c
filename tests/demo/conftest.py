import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from engine.demo.downloads import PinnedFile


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve content on loopback from tmp_path/served, and give the PinnedFile that names it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def publish(name, content):
        (folder / name).write_bytes(content)
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        return PinnedFile(name, url, len(content), hashlib.sha256(content).hexdigest())

    yield publish
    server.shutdown()
    server.server_close()
