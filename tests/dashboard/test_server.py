import asyncio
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

from engine.dashboard import drawing, urls
from engine.dashboard.routes import VIEWER_FILES
from engine.errors import SlideScoutError
from engine.server import credentials, serving
from engine.server.credentials import Secret, choose_secret
from engine.server.pictures import PICTURE_ROUTES
from tests.support.dashboard_archives import AWKWARD_NAME, PLACE

PASSWORD = "correct hörse"
TOKEN = "0123abcd"
AS_A_PAGE = {"accept": "text/html"}


async def greet(websocket):
    await websocket.accept()
    await websocket.send_text("hello")
    async for text in websocket.iter_text():
        await websocket.send_text(text)


def server(password=None, network=False):
    page = Route("/page", lambda request: PlainTextResponse("a page"))
    app = Starlette(routes=[*PICTURE_ROUTES, VIEWER_FILES, page, WebSocketRoute("/stream", greet)])
    return serving.guarded(app, Secret(password or TOKEN, bool(password)), network)


def stranger(app, host="127.0.0.1:8501"):
    """A client that calls the guarded routes in this process, with no socket."""
    return TestClient(app, base_url="http://127.0.0.1:8501", headers={"host": host})


def client(host="127.0.0.1:8501", *, network=False):
    script = stranger(server(network=network), host)
    script.headers["authorization"] = f"Bearer {TOKEN}"
    return script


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
    visitor = stranger(server(PASSWORD, network=True))
    tile = f"{urls.tiles(archive, archive.slide('a'))}&level=0&column=0&row=0"
    assert [visitor.get(path).status_code for path in ("/page", tile)] == [401, 401]
    assert "not the password" in visitor.post("/page", data={"password": "wrong µ"}).text
    assert "too long" in visitor.post("/page", data={"password": "x" * 5000}).text
    assert not connects(visitor)

    signed_in = visitor.post("/page?search=7", data={"password": PASSWORD})
    assert (signed_in.text, signed_in.url.query) == ("a page", b"search=7")
    assert visitor.get(tile).status_code == 200
    assert connects(visitor)


def test_every_start_has_a_token_of_its_own_unless_there_is_a_password(monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_PASSWORD", "")
    first, second = choose_secret(network=False), choose_secret(network=False)
    assert first.text != second.text and len(first.text) == 48 and not first.is_password
    monkeypatch.setenv("SLIDESCOUT_PASSWORD", "short")
    chosen = choose_secret(network=False)
    assert (chosen.text, chosen.is_password) == ("short", True)


def test_the_token_is_swapped_for_a_cookie_and_leaves_the_address():
    visitor = stranger(server())
    for address in ("/page", "/page?token=", "/page?token=old", "/viewer/viewer.js", "/none"):
        assert visitor.get(address).status_code == 401
    assert "printed in the terminal" in visitor.get("/page", headers=AS_A_PAGE).text
    assert not connects(visitor)

    page = visitor.get(f"/page?slide=a%26b&token={TOKEN}&hit=2")
    assert (page.text, page.url.query) == ("a page", b"slide=a%26b&hit=2")
    cookie = page.history[0].headers["set-cookie"]
    assert TOKEN not in cookie and "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert connects(visitor)
    assert visitor.get("/page?token=old").url == "http://127.0.0.1:8501/page"
    assert visitor.post("/page", data={"password": "from another tab"}).text == "a page"


def test_the_printed_address_can_be_pasted_into_the_form():
    pasted = {"password": f"http://127.0.0.1:8501/?token={TOKEN} "}
    page = stranger(server()).post("/page?token=old&hit=2", data=pasted)
    assert (page.text, page.url.query) == ("a page", b"hit=2")


def test_signing_in_stays_on_this_server():
    address = f"http://127.0.0.1:8501//other.example/?token={TOKEN}"
    answer = stranger(server()).get(address, follow_redirects=False)
    assert answer.headers["location"] == "/other.example/"


@pytest.mark.parametrize("password", [None, PASSWORD])
def test_a_script_sends_the_secret_as_a_bearer(password, monkeypatch):
    monkeypatch.setattr(credentials, "_SECONDS_AFTER_WRONG_PASSWORD", 0)
    script, secret = stranger(server(password)), password or TOKEN
    offers = {f"Bearer {secret}": 200, "Bearer x": 401, "Bearer ": 401, f"Basic {secret}": 401}
    for offer, status in offers.items():
        assert script.get("/page", headers={"authorization": offer.encode()}).status_code == status
    assert not script.cookies
    assert script.get(f"/page?token={secret}").status_code == (401 if password else 200)


def test_a_wrong_password_holds_up_the_next_attempt(monkeypatch):
    async def attempts():
        secret, waited = Secret(PASSWORD, True), asyncio.Event()
        pause = asyncio.sleep
        monkeypatch.setattr(asyncio, "sleep", lambda seconds: waited.wait())
        both = [asyncio.create_task(secret.matches(text.encode())) for text in ("x", PASSWORD)]
        await pause(0)
        assert not any(attempt.done() for attempt in both)
        waited.set()
        return await asyncio.gather(*both)

    assert asyncio.run(attempts()) == [False, True]


def test_servers_on_two_ports_keep_their_sessions_apart():
    first, second = stranger(server()), stranger(server(), "127.0.0.1:8502")
    second.cookies = first.cookies.jar  # As a browser shares them between ports.
    first.get(f"/page?token={TOKEN}")
    assert second.get("/page").status_code == 401
    second.get(f"/page?token={TOKEN}")
    assert [visitor.get("/page").status_code for visitor in (first, second)] == [200, 200]
    second.post("/sign-out")
    assert [visitor.get("/page").status_code for visitor in (first, second)] == [200, 401]


def test_signing_out_ends_that_session_and_its_open_stream():
    app = server()
    colleague = stranger(app)
    colleague.get(f"/page?token={TOKEN}")
    with stranger(app) as visitor:
        visitor.get(f"/page?token={TOKEN}")
        kept = dict(visitor.cookies)
        with visitor.websocket_connect("ws://127.0.0.1:8501/stream") as stream:
            assert stream.receive_text() == "hello"
            assert visitor.post("/sign-out", headers={"origin": "null"}).status_code == 403
            stream.send_text("still here")
            assert stream.receive_text() == "still here"
            visitor.post("/sign-out")
            stream.send_text("too late")
            with pytest.raises(WebSocketDisconnect):
                stream.receive_text()
        assert not visitor.cookies
        visitor.cookies.update(kept)
        assert visitor.get("/page").status_code == 401 and not connects(visitor)
    assert colleague.get("/page").status_code == 200


def test_the_network_is_not_served_without_a_password(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_PASSWORD", "short")
    with pytest.raises(SlideScoutError, match="takes a password"):
        serving.serve(tmp_path, port=None, open_browser=False, network=True)


def test_a_busy_port_is_passed_over_unless_it_was_asked_for(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SlideScoutError, match=f"Port {port} is in use"):
            serving.listen("127.0.0.1", port)
        monkeypatch.setattr(serving, "_USUAL_PORTS", [port])
        with serving.listen("127.0.0.1", None) as listener:
            assert listener.getsockname()[1] != port


@pytest.mark.parametrize(("level", "column", "row"), [(0, 1, 1), (1, 0, 0), (0, 2, 2)])
def test_a_tile_holds_its_square_of_the_slide(archive, level, column, row):
    address = urls.tiles(archive, archive.slide(AWKWARD_NAME))
    tile = pixels(client().get(f"{address}&level={level}&column={column}&row={row}"))
    with archive.pictures.open(AWKWARD_NAME) as slide:
        side = 512 << level
        expected = slide.read(column * side, row * side, (512, 512), 2**level)
    assert np.abs(tile - expected).mean() < 6


def test_the_locator_outlines_the_region(archive):
    slide = archive.slide("a")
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
    archive._store.catalog.edit({"a": lambda slide: replace(slide, path="unmounted/a.tif")})
    slide = archive.slide("a")
    assert pixels(client().get(urls.thumbnail(archive, slide, 140))).shape == (110, 140, 3)
    assert "is missing" in client().get(urls.crop(archive, slide, PLACE)).text


def test_a_slide_stays_open_between_pictures_and_closes_when_idle(archive, monkeypatch):
    sources, really_open = [], archive.pictures.open

    def watched(slide_id):
        slide = really_open(slide_id)
        sources.append(slide._pyramid._source)
        return slide

    monkeypatch.setattr(archive.pictures, "open", watched)
    monkeypatch.setattr(drawing, "_open", {})
    slide_id = next(slide.slide_id for slide in archive.slides() if slide.path.suffix == ".tif")
    for _ in range(2):
        drawing.crop(archive, slide_id, PLACE, 64)
    ((source,), (idle,)) = sources, [timer for _, timer in drawing._open.values()]
    assert not source._file.closed
    idle.function(*idle.args)
    assert source._file.closed
