import io
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from engine import Archive, Region, SlideRegion
from engine.encoders.loading import _cached_runtime
from engine.server import serving
from engine.server.api import replies, turns
from engine.server.api.app import api_routes
from engine.server.api.asking import LIST_FIELDS
from engine.server.credentials import Secret
from engine.server.warming import start_warming
from tests.support.archives import run_json, write_slide
from tests.support.exports import SLIDES, opened

BOX = "S21-0417@250,250,200,150"


def client(archive, **options):
    """It calls the guarded API in this process, with no socket."""
    app = serving.guarded(Starlette(routes=[api_routes(archive)]), Secret("0123abcd"), False)
    headers = {"authorization": "Bearer 0123abcd"}
    return TestClient(app, "http://127.0.0.1:8501/api/v1/", headers=headers, **options)


@pytest.fixture
def api(copy):
    with client(copy) as api:
        yield api


def ok(response):
    assert response.is_success, response.text
    return response.json()


def ids(reply):
    return [hit["id"] for hit in reply["hits"]]


def image(screenshot, field="image"):
    return {field: (screenshot.name, screenshot.read_bytes())}


def test_a_search_gives_the_commands_json_line_and_keeps_nothing(api, copy, screenshot, capsys):
    fields = {"k": 4, "mpp": 2, "where": ["accession=ACC-901", "accession=ACC-903"], "site": ""}
    reply = ok(api.post("search", files=image(screenshot), data=fields))
    flags = "-k", 4, "--mpp", 2, "--where", "accession=ACC-901", "--where", "accession=ACC-903"
    _, (line,), _ = run_json(capsys, "search", screenshot, "--archive", copy.path, *flags)
    assert reply == line | {"query": screenshot.name, "seconds": reply["seconds"]}
    assert (reply["hits"][0]["slide_id"], reply["hits"][0]["same_tissue"]) == ("S21-0417", True)
    assert set(line["hits"][0]) == set(replies.Hit.model_fields)
    assert copy.history.count() == 0


def test_feedback_adds_up_and_equals_asking_with_those_examples(api, copy, screenshot):
    asked = {"region": BOX, "k": 5, "exclude_patient": "mrn-smith"}
    first = ok(api.post("search", data=asked | {"keep": True}))
    kept, (liked, *_, unliked) = f"searches/{first['search_id']}", ids(first)
    assert first["url"] == f"http://127.0.0.1:8501/results?search={first['search_id']}"
    assert "MRN-Smith" not in {hit["patient"] for hit in first["hits"]}

    ok(api.post(f"{kept}/feedback", data={"like": liked}))
    steered = ok(api.post(f"{kept}/feedback", data={"unlike": unliked}))
    assert not {liked, unliked} & set(ids(steered))
    assert ids(steered) == ids(
        ok(api.post("search", data=asked | {"like": liked, "unlike": unliked}))
    )
    assert ids(ok(api.get(kept))) == ids(steered)
    assert ids(ok(api.post(f"{kept}/feedback", data={"unmark": [liked, unliked]}))) == ids(first)
    assert [api.delete(kept).status_code, api.get(kept).status_code] == [204, 404]

    pictured = ok(api.post("search", data=asked, files=image(screenshot, "unlike_image")))
    in_python = copy.search(BOX, k=5, exclude_patient="mrn-smith", unlike=[screenshot])
    assert [hit["score"] for hit in pictured["hits"]] == [hit.score for hit in in_python.hits]


def test_similar_slides_by_id_or_by_a_file_that_is_not_kept(api, copy, tmp_path, capsys):
    reply = ok(api.post("similar", data={"slide_id": "S21-0417", "k": 2}))
    _, (line,), _ = run_json(capsys, "similar", "S21-0417", "-k", 2, "--archive", copy.path)
    assert reply == line | {"seconds": reply["seconds"]}
    new = write_slide(tmp_path / "new", "node-2", 300)
    reply = ok(api.post("similar", files={"file": ("../new.tif", new.read_bytes())}))
    assert (reply["query"], reply["joined"], len(reply["hits"]) > 0) == ("_new.tif", False, True)
    assert len(copy.slides()) == len(SLIDES)


def test_a_concept_is_taught_found_and_measured(api, copy, monkeypatch):
    examples = {"like": "S21-0417", "unlike": ["S22-1190", "S23-0006"]}
    taught = ok(api.post("concepts/Glands/crypts/examples", data=examples))
    assert (taught["concept"], taught["like"], taught["unlike"]) == ("Glands/crypts", 1, 2)
    assert ok(api.get("concepts")) == [taught]
    found = ok(api.get("concepts/glands%2Fcrypts/hits?k=2&in_slide=S21-0418"))
    in_python = copy.concepts.find("Glands/crypts", k=2, in_slide="S21-0418")
    assert ids(found) == [hit.id for hit in in_python.hits] != []

    started = []
    monkeypatch.setattr(copy.jobs, "_spawn", lambda job_id: Worker(started, job_id))
    job = ok(api.post("measure", data={"concept": "glands/crypts"}))
    assert ok(api.post("measure", data={"concept": "Glands/crypts"})) == job
    assert ok(api.get(f"jobs/{job['job_id']}")) == job and started == [job["job_id"]]
    queued = copy.jobs.get(job["job_id"])
    assert queued.task.endswith("Concepts.measure")
    measured = copy.concepts.measure(*json.loads(queued.arguments)["args"]).measurements
    shares = [one["share"] for one in ok(api.get("concepts/glands/crypts/measurements"))]
    assert shares == [one.share for one in measured] and len(shares) == len(SLIDES)


class Worker:
    """In place of a process, whose start costs seconds."""

    def __init__(self, started, job_id):
        started.append(job_id)
        self.pid, self.communicate = os.getpid(), lambda: None


def test_slides_and_their_pixels(api, copy):
    page = ok(api.get("slides?offset=1&limit=2"))
    assert (page["total"], [one["slide_id"] for one in page["slides"]]) == (4, [*SLIDES][1:3])
    assert ok(api.get("slides/S22-1190"))["columns"]["accession"] == "ACC-903"
    for mirrored in (False, True):
        crop = api.get("crop", params={"region": BOX, "mpp": 4, "mirrored": mirrored})
        place = SlideRegion("S21-0417", Region(250, 250, 200, 150, mirrored=mirrored))
        assert opened(crop.content).size == (100, 75)
        assert np.array_equal(opened(crop.content), copy.exports.image(place, None, 4))


def test_every_refusal_is_json_with_its_cause(api, screenshot):
    path, text = str(screenshot), {"image": ("notes.txt", b"no picture")}
    for method, route, sent, status, told in [
        ("POST", "search", {}, 400, "field image"),
        ("POST", "search", {"files": text}, 400, "notes.txt"),
        ("POST", "search", {"data": {"image": path}}, 400, "the file itself"),
        ("POST", "search", {"data": {"region": path}}, 400, "is no slide's id"),
        ("POST", "search", {"data": {"region": BOX, "like": path}}, 400, "is no slide's id"),
        ("POST", "similar", {"data": {"slide_id": path}}, 400, "has no slide"),
        ("POST", "similar", {"files": {"file": ("a.svs", b"none")}}, 400, "^a.svs"),
        ("POST", "search", {"data": {"region": BOX, "k": "ten"}}, 400, "^k: "),
        ("POST", "search", {"data": {"region": BOX, "k": 0}}, 400, "1 to 1,000"),
        ("POST", "search", {"data": {"region": BOX, "mpp": "nan"}}, 400, "Give a value from"),
        ("POST", "search", {"data": {"region": BOX, "where": "site"}}, 400, "COLUMN=VALUE"),
        ("POST", "search", {"data": {"region": BOX, "patient": "x"}}, 400, "no field 'patient'"),
        ("POST", "search?label=x", {"data": {"region": BOX}}, 400, "'label' is in the address"),
        ("POST", "search", {"json": {"region": BOX}}, 400, "multipart form"),
        ("POST", "searches/none/feedback", {}, 404, "no such search"),
        ("GET", "search", {}, 405, "There is no GET /api/v1/search"),
        ("GET", "nothing", {}, 404, "lists the routes"),
        ("GET", "slides/none", {}, 404, "no slide 'none'"),
        ("GET", "concepts/none/hits", {}, 404, "no concept 'none'"),
        ("GET", "jobs/none", {}, 404, "no job"),
        ("GET", "crop?region=S21-0417@9000,9000,50,50", {}, 400, "lies outside"),
        ("GET", "crop?region=S21-0417@1,1,1e150,1e150", {}, 400, "lies outside"),
        ("GET", "crop?region=S21-0417&size=99999", {}, 400, "16 to 4,096"),
        ("GET", "slides", {"headers": {"authorization": "Bearer x"}}, 401, "not the token"),
        ("GET", "slides", {"headers": {"host": "other.example"}}, 403, "under this name"),
    ]:
        response = api.request(method, route, **sent)
        fault = replies.Fault.model_validate(response.json())
        assert (response.status_code, told.lstrip("^") in fault.cause) == (status, True), fault
        assert fault.cause.startswith(told[1:]) or told[0] != "^"
    assert api.get("slides/none").json()["remedy"] == "LIST_SLIDES"


def test_no_value_of_a_field_is_passed_over(api):
    asked = {"region": BOX, "exclude_patient": "b"}
    assert "in the address" in api.post("search?exclude_patient=a", data=asked).json()["error"]
    twice = api.post("similar", data={"slide_id": "S21-0417", "patient": ["a", "b"]})
    assert "'patient' takes one value" in twice.json()["error"]
    assert "'limit' takes one value" in api.get("slides?limit=1&limit=2").json()["error"]
    shapes = ok(api.get("openapi.json"))["components"]["schemas"].values()
    forms = (shape["properties"] for shape in shapes if shape.get("additionalProperties") is False)
    lists = {name for form in forms for name, field in form.items() if field.get("type") == "array"}
    assert lists == LIST_FIELDS


def test_every_route_is_described_and_guarded(api):
    described = ok(api.get("openapi.json"))
    assert described["servers"] == [{"url": "/api/v1"}]
    assert "multipart/form-data" in described["paths"]["/search"]["post"]["requestBody"]["content"]
    del api.headers["authorization"]
    routes = [(method, path) for path, methods in described["paths"].items() for method in methods]
    for method, path in [*routes, ("get", "/openapi.json")]:
        response = api.request(method, path[1:], data={"k": 1} if method == "post" else None)
        assert (response.status_code, "Bearer" in response.json()["error"]) == (401, True)


def test_a_fault_of_its_own_is_json_too(copy, monkeypatch):
    monkeypatch.setattr(copy, "slides", lambda: 1 / 0)
    response = client(copy, raise_server_exceptions=False).get("slides")
    assert (response.status_code, "ZeroDivisionError" in response.json()["error"]) == (500, True)


def test_too_large_a_request_is_refused_with_or_without_a_stated_length(api, monkeypatch):
    monkeypatch.setattr(turns, "MOST_BODY_MB", 1)
    whole = api.build_request("POST", "search", files={"image": io.BytesIO(bytes(2**20))})
    kind = {"content-type": whole.headers["content-type"]}
    for response in (
        api.send(whole),
        api.post("search", content=iter([whole.read()]), headers=kind),
    ):
        assert (response.status_code, "up to 1 MB" in response.json()["error"]) == (413, True)


def test_requests_take_turns_and_one_too_many_is_told_to_come_back(copy, monkeypatch):
    monkeypatch.setattr(turns, "AT_ONCE", 1)
    monkeypatch.setattr(turns, "MOST_REQUESTS", 2)
    refused, working, together = threading.Event(), [], []

    def slow():
        working.append(None)
        assert refused.wait(60)
        together.append(len(working))
        working.pop()
        return []

    def ask(_):
        response = api.get("slides")
        if response.status_code == 429 and response.headers["retry-after"]:
            refused.set()
        return response.status_code

    monkeypatch.setattr(copy, "slides", slow)
    with client(copy) as api, ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(ask, range(3))) == [200, 200, 429]
        assert (ask(None), together) == (200, [1, 1, 1])


def test_eight_clients_get_one_clients_answers_while_indexing_runs(api, copy, screenshot, tmp_path):
    def ask(_=None):
        reply = ok(api.post("search", files=image(screenshot), data={"k": 4, "site": "colon"}))
        return reply["hits"]

    # Scores follow the archive, so the run is held where the slide is in and the index is not.
    before, overlapping, held = ask(), [], []
    with ThreadPoolExecutor(8) as pool:

        def meanwhile(progress):
            if len(copy.slides()) > len(SLIDES) and not held:
                held.extend([*pool.map(ask, range(8)), ask()])
                wait(overlapping)
            elif progress.message.startswith("Encoding") and not overlapping:
                overlapping.extend(pool.submit(ask) for _ in range(4))

        new = write_slide(tmp_path / "new", "node-2", 300)
        Archive.open(copy.path).index(new, on_progress=meanwhile)
    assert held == [held[-1]] * 9
    assert [one.result() in (before, held[-1]) for one in overlapping] == [True] * 4


def test_warming_loads_the_encoder_and_an_empty_archive_needs_none(copy, screenshot, tmp_path):
    _cached_runtime.cache_clear()
    start_warming(Archive.open(tmp_path / "empty")).join()
    assert _cached_runtime.cache_info().misses == 0
    start_warming(copy).join()
    loads = _cached_runtime.cache_info().misses
    copy.search(screenshot, k=1)
    assert _cached_runtime.cache_info().misses == loads > 0
