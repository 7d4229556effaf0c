import io
import socket
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from engine.dashboard import launcher, urls
from engine.dashboard.routes import ROUTES
from engine.errors import SlideScoutError
from tests.support.dashboard_archives import AWKWARD_NAME, PLACE

PASSWORD = "correct horse"


async def greet(websocket):
    await websocket.accept()
    await websocket.send_text("hello")
    await websocket.close()


def client(host="127.0.0.1:8501", *, password=None, network=False):
    """A client that calls the guarded routes in this process, with no socket."""
    page = Route("/page", lambda request: PlainTextResponse("a page"))
    app = Starlette(routes=[*ROUTES, page, WebSocketRoute("/stream", greet)])
    guarded = launcher.guarded(app, password=password, network=network)
    return TestClient(guarded, base_url="http://127.0.0.1:8501", headers={"host": host})


def connects(visitor, **headers):
    try:
        with visitor.websocket_connect("ws://127.0.0.1:8501/stream", headers=headers) as stream:
            return stream.receive_text() == "hello"
    except WebSocketDisconnect:
        return False


def pixels(response):
    assert response.status_code == 200, response.text
    return np.asarray(Image.open(io.BytesIO(response.content)), dtype=float)


@pytest.mark.parametrize(
    ("host", "locally", "on_a_network"),
    [
        ("127.0.0.1:8501", True, True),
        ("LOCALHOST:8501", True, True),
        ("[::1]:8501", True, True),
        ("192.0.2.7:8501", False, True),
        ("scope.lab.example", False, True),
        ("other.example", False, False),
        ("localhost.other.example", False, False),
        ("[", False, False),
    ],
)
def test_only_this_machines_names_are_answered(host, locally, on_a_network, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_HOSTS", "scope.lab.example")
    for network, admitted in ((False, locally), (True, on_a_network)):
        visitor = client(host, network=network)
        for path in ("/page", "/viewer/viewer.js"):
            assert visitor.get(path).status_code == (200 if admitted else 403)
        assert connects(visitor) == admitted


def test_another_sites_page_is_refused():
    assert connects(client(), origin="http://127.0.0.1:8501")
    assert not connects(client(), origin="http://other.example")
    assert client().get("/page", headers={"origin": "null"}).status_code == 403


def test_the_password_guards_pages_tiles_and_the_stream(archive):
    visitor = client(password=PASSWORD, network=True)
    tile = f"{urls.tiles(archive, archive.collection.slide('a'))}&level=0&column=0&row=0"
    assert [visitor.get(path).status_code for path in ("/page", tile)] == [401, 401]
    assert "not the password" in visitor.post("/page", data={"password": "wrong µ"}).text
    assert "too long" in visitor.post("/page", data={"password": "x" * 5000}).text
    assert not connects(visitor)

    signed_in = visitor.post("/page?search=7", data={"password": PASSWORD})
    assert (signed_in.text, signed_in.url.query) == ("a page", b"search=7")
    assert visitor.get(tile).status_code == 200
    assert connects(visitor)


def test_the_network_is_not_served_without_a_password(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_PASSWORD", "short")
    with pytest.raises(SlideScoutError, match="takes a password"):
        launcher.serve(tmp_path, port=None, open_browser=False, network=True)


def test_a_busy_port_is_passed_over_unless_it_was_asked_for(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SlideScoutError, match=f"Port {port} is in use"):
            launcher.listen("127.0.0.1", port)
        monkeypatch.setattr(launcher, "_USUAL_PORTS", [port])
        with launcher.listen("127.0.0.1", None) as listener:
            assert listener.getsockname()[1] != port


@pytest.mark.parametrize(("level", "column", "row"), [(0, 1, 1), (1, 0, 0), (0, 2, 2)])
def test_a_tile_holds_its_square_of_the_slide(archive, level, column, row):
    address = urls.tiles(archive, archive.collection.slide(AWKWARD_NAME))
    tile = pixels(client().get(f"{address}&level={level}&column={column}&row={row}"))
    with archive.pictures.open(AWKWARD_NAME) as slide:
        side = 512 << level
        expected = slide.read(column * side, row * side, (512, 512), 2**level)
    assert np.abs(tile - expected).mean() < 6


def test_the_locator_outlines_the_region(archive):
    slide = archive.collection.slide("a")
    picture = pixels(client().get(urls.locator(archive, slide, PLACE, True, side=700)))
    for x, y in PLACE.corners:
        assert np.abs(picture[round(y / 2), round(x / 2)] - (0, 230, 118)).max() < 40


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("tile?slide=a&level=0&column=3&row=0", 400),
        ("tile?slide=a&level=999&column=0&row=0", 400),
        ("tile?slide=a&level=x", 400),
        ("tile?slide=a.tif&level=0&column=0&row=0", 404),
        ("thumbnail?slide=a&side=99999", 400),
        ("crop?slide=a&side=64&region=[1,2,NaN,4,0,0]", 400),
        ("crop?slide=a&side=64&region=7", 400),
        ("query?search=none", 404),
    ],
)
def test_bad_addresses_are_refused(archive, address, status):
    folder = urls.query_image(archive, "").rpartition("/")[0]
    assert client().get(f"{folder}/{address}").status_code == status


def test_a_slide_whose_file_is_away_keeps_its_thumbnail_and_says_why(archive):
    archive.store.catalog.edit({"a": lambda slide: replace(slide, path="unmounted/a.tif")})
    slide = archive.collection.slide("a")
    assert pixels(client().get(urls.thumbnail(archive, slide, 140))).shape == (110, 140, 3)
    assert "is missing" in client().get(urls.crop(archive, slide, PLACE)).text
