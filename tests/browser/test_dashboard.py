"""A visitor's way through the dashboard, from an empty archive, in a real browser."""

import csv
import io
import os
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import url2pathname

import cv2
import numpy as np
import psutil
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect
from shapely import Polygon, distance, points

from engine.archive import Archive
from engine.exchange.annotations import read_annotations
from engine.figures.drawing import SAME_TISSUE
from engine.geometry import iou, transform_points
from engine.records.experiments import SlideSettings
from engine.slides.images import load_image
from tests.support.browser import (
    PATIENCE_MS,
    Served,
    button,
    dashboard,
    download,
    drag,
    settle,
    slide_to_canvas,
    viewer_canvas,
)
from tests.support.dashboard_archives import (
    AWKWARD_LABEL,
    AWKWARD_NAME,
    PLACE,
    SIZE,
    query_png,
    write_features,
    write_slides,
)
from tests.support.dashboard_tasks import wait_until


@dataclass
class Site:
    server: Served
    archive: Archive
    slides: Path


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    """A dashboard that began empty, and indexed a folder while no tab was open."""
    root = tmp_path_factory.mktemp("site")
    table = write_slides(root / "slides")
    with dashboard(root / "archive") as server:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.goto(server.link())
        button(page, "Index a folder").click()
        dialog = page.get_by_role("dialog")
        dialog.locator("input[type=file]").last.set_input_files(table)
        expect(dialog.get_by_text("labels.csv")).to_be_visible()
        dialog.get_by_role("textbox", name="Folder of slides").fill(str(root / "slides"))
        button(page, "Start indexing").click()
        expect(button(page, "Cancel")).to_be_visible()
        page.goto("about:blank")

        archive = Archive.open(root / "archive")
        job = wait_until(archive.jobs, archive.jobs.latest()[0])
        assert job.message == "3 slides read, 1 failed."
        with suppress(psutil.NoSuchProcess):
            psutil.Process(job.pid).wait(60)  # The worker tidies up after its job has ended.
        assert list(archive._store.uploads.iterdir()) == []
        page.close()
        yield Site(server, archive, root / "slides")


def search_by_upload(page, site):
    page.goto(site.server.link())
    query = {"name": "q.png", "mimeType": "image/png", "buffer": query_png(site.slides / "a.tif")}
    page.locator("input[type=file]").set_input_files(query)
    expect(page.get_by_text("Same tissue: this picture is from a.")).to_be_visible()
    return viewer_canvas(page)


def screenshot(page):
    settle(page)
    return load_image(download(page, button(page, "Save screenshot").first))


def last_search(site):
    history = Archive.open(site.archive.path).history
    return history.get(history.latest(1)[0].search_id)


def assert_outline_lies_on_the_tissue(page, site, canvas):
    """The canvas must show the slide's own pixels, and green along the true place's edges."""
    shown, view = screenshot(page), slide_to_canvas(canvas)
    size = shown.shape[1::-1]
    with site.archive.pictures.open("a") as slide:
        whole = slide.read(0, 0, SIZE, 1)
    # OpenCV counts from pixel centres.
    centred = view[:2] + np.outer(view[:2, :2].sum(axis=1) / 2 - 0.5, [0, 0, 1])
    expected = cv2.warpAffine(whole, centred, size)
    corners = transform_points(view, np.array(PLACE.corners))
    inside = cv2.fillPoly(np.zeros(size[::-1], np.uint8), [corners.astype(np.int32)], 1)
    inside = cv2.erode(inside, np.ones((31, 31))) > 0
    assert np.corrcoef(shown[inside][:, 1], expected[inside][:, 1])[0, 1] > 0.9

    green = np.abs(shown.astype(int) - ImageColor.getrgb(SAME_TISSUE)).max(axis=2) < 12
    drawn = np.argwhere(green)[:, ::-1] + 0.5
    drawn = drawn[np.linalg.norm(drawn - corners[0], axis=1) > 16]  # The rank's tag is there.
    edges = Polygon(corners).exterior
    assert distance(points(drawn), edges).max() < 3.5
    assert len(drawn) > edges.length


def test_an_upload_is_outlined_on_the_right_pixels_however_the_view_moves(page, site):
    canvas = search_by_upload(page, site)
    assert_outline_lies_on_the_tissue(page, site, canvas)

    before = slide_to_canvas(canvas)
    drag(page, canvas, (300, 300), (330, 280))
    settle(page)
    assert slide_to_canvas(canvas)[:2, 2] - before[:2, 2] == pytest.approx([30, -20], abs=0.01)
    panned = canvas.get_attribute("data-view")
    page.mouse.wheel(0, 60)
    expect(canvas).not_to_have_attribute("data-view", panned)
    settle(page)
    moved = slide_to_canvas(canvas)
    assert moved[0, 0] < before[0, 0]
    assert_outline_lies_on_the_tissue(page, site, canvas)

    page.get_by_text("Heat map").click()
    expect(page.get_by_text("Likeness (cosine)")).to_be_visible()
    assert slide_to_canvas(canvas) == pytest.approx(moved, rel=0.01)
    page.get_by_text("Heat map").click()
    expect(page.get_by_text("Likeness (cosine)")).to_be_hidden()

    button(page, "As query").click()
    page.get_by_role("slider", name="Blend query").fill("100")
    settle(page)
    top_left, top_right = transform_points(slide_to_canvas(canvas), np.array(PLACE.corners[:2]))
    assert top_left[1] == pytest.approx(top_right[1], abs=2)
    assert_outline_lies_on_the_tissue(page, site, canvas)


def test_a_box_is_drawn_moved_turned_and_searched_for(page, site):
    page.goto(site.server.link("/?by=box&slide=a"))
    canvas = viewer_canvas(page)
    view = slide_to_canvas(canvas)

    def drag_on_slide(start, end, shown):
        drag(page, canvas, *transform_points(view, np.array([start, end])))
        expect(page.locator(".ss-card strong")).to_have_text(shown)
        settle(page)

    drag_on_slide((400, 300), (880, 660), "960 × 720 µm · 0°")
    drag_on_slide((640, 480), (720, 540), "960 × 720 µm · 0°")
    grip = (720, 360 - 28 / view[0, 0])
    drag_on_slide(
        grip, (720 + 300 * np.sin(np.pi / 6), 540 - 300 * np.cos(np.pi / 6)), "960 × 720 µm · 30°"
    )
    button(page, "Search this box").click()
    expect(page.get_by_text("Similar tissue in other patients")).to_be_visible()
    search = last_search(site)
    assert iou(search.source.region, PLACE) > 0.98
    assert {hit.slide_id for hit in search.result.hits} == {AWKWARD_NAME}

    page.get_by_role("link", name="Search", exact=True).click()
    expect(button(page, "Search this box")).to_be_enabled()
    expect(page.locator(".ss-card strong")).to_have_text("960 × 720 µm · 30°")


def test_a_phone_can_mark_a_hit_and_open_it(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    canvas = search_by_upload(page, site)
    liked = last_search(site).result.hits[1]
    button(page, "More like hit 2").click()
    expect(button(page, "Unmark")).to_be_visible()
    assert last_search(site).options.like == (liked.place,)
    settle(page)
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth") <= 390

    expect(canvas).not_to_be_in_viewport()
    button(page, "Open hit 1").first.click()
    expect(canvas).to_be_in_viewport(ratio=0.8)
    button(page, "Back to the list").click()
    expect(canvas).not_to_be_in_viewport()


def test_a_deep_link_reopens_a_search_whose_exports_hold_the_hit(page, site, tmp_path):
    search_by_upload(page, site)
    rank = 1 + [hit.slide_id for hit in last_search(site).result.hits].index(AWKWARD_NAME)
    button(page, f"Open hit {rank}").first.click()
    page.wait_for_url(f"**hit={rank}")
    searches = site.archive.history.latest(99)

    tab = page.context.new_page()
    tab.goto(page.url)
    expect(tab.get_by_role("heading", name=AWKWARD_LABEL, exact=True)).to_be_visible()
    viewer_canvas(tab)
    assert site.archive.history.latest(99) == searches

    button(tab, "Export").click()
    table = download(tab, button(tab, "Table (CSV)")).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(table)))
    assert (rows[0]["slide_id"], rows[0]["same_tissue"]) == ("a", "True")
    assert float(rows[0]["angle"]) == pytest.approx(PLACE.angle, abs=0.5)
    assert rows[rank - 1]["label"] == f"'{AWKWARD_LABEL}"

    bundle = zipfile.ZipFile(io.BytesIO(download(tab, button(tab, "Outlines for QuPath"))))
    outline = read_annotations(Path(bundle.extract("a.geojson", tmp_path)))[0]
    assert iou(outline.region, PLACE) > 0.98
    figure = Image.open(io.BytesIO(download(tab, button(tab, "Figure (PNG)"))))
    query, hit = (np.ravel(figure.crop((x, 28, x + 300, 328))) for x in (28, 568))
    assert np.corrcoef(query, hit)[0, 1] > 0.9


def test_a_hit_is_shown_in_the_other_stain(page, site):
    search_by_upload(page, site)
    button(page, "Other stains").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading", name="a-trichrome")).to_be_visible()
    canvas = dialog.locator("canvas[data-view]").nth(1)
    box = canvas.bounding_box()
    centre = np.array([[box["width"], box["height"]]]) / 2
    looked_at = transform_points(np.linalg.inv(slide_to_canvas(canvas)), centre)[0]
    assert looked_at == pytest.approx([PLACE.x, PLACE.y], abs=30)
    expect(dialog.get_by_text("No trustworthy match")).to_have_count(0)


def test_each_interval_stands_on_its_own_bar(page, tmp_path):
    archive = Archive.open(tmp_path / "archive")
    table = write_features(tmp_path / "bags")
    archive.import_features(tmp_path / "bags", encoder="toy", labels=table)
    archive.experiments.slides(SlideSettings(["mean", "yottixel"], same_site=False))
    with dashboard(archive.path) as server:
        page.goto(server.link("/metrics"))
        expect(page.locator('[aria-roledescription="rule mark"]')).to_have_count(2)
        bars, lines = (
            page.locator(marks).evaluate_all(
                "all => all.map(m => m.getBoundingClientRect()).map(r => r.x + r.width / 2)"
            )
            for marks in (
                '[aria-roledescription="bar"][opacity="1"]',
                '[aria-roledescription="rule mark"]',
            )
        )
        page.goto("about:blank")
    assert sorted(lines) == pytest.approx(sorted(bars), abs=1.5)


def test_a_password_guards_the_whole_server_and_keeps_the_first_deep_link(page, site):
    with dashboard(site.archive.path, SLIDESCOUT_PASSWORD="correct horse") as server:
        for path in ("/_stcore/health", "/media/file.csv", "/viewer/viewer.js"):
            assert page.request.get(server.address + path).status == 401
            assert (
                page.request.get(server.address + path, headers={"Host": "a.example"}).status == 403
            )
        page.goto(f"{server.address}/archive?slide=a")
        page.get_by_label("Password").fill("correct horse")
        button(page, "Sign in").click()
        viewer_canvas(page)
        expect(page.get_by_text("not for diagnosis")).to_have_count(1)
        expect(button(page, "Deploy")).to_have_count(0)
        assert screenshot(page).std() > 20


def test_nothing_is_served_without_the_token_and_signing_out_clears_every_tab(page, site):
    address = site.server.address
    for path in ("/", "/_stcore/health", "/media/file.csv", "/viewer/viewer.js"):
        assert page.request.get(address + path).status == 401
    with page.expect_response(lambda response: "/pictures/" in response.url) as picture:
        page.goto(site.server.link("/archive?slide=a"))
    viewer_canvas(page)
    assert picture.value.status == 200
    assert page.url == f"{address}/archive?slide=a"
    tab = page.context.new_page()
    tab.goto(page.url)
    viewer_canvas(tab)

    button(page, "Sign out").click()
    for shown in (page, tab):
        expect(button(shown, "Sign in")).to_be_visible()
    assert page.goto(picture.value.url).status == 401
    tab.get_by_label("Address or token").fill(site.server.link())
    button(tab, "Sign in").click()
    viewer_canvas(tab)


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for a browser is a script")
def test_the_browser_is_given_a_private_file_and_not_the_token(page, tmp_path):
    stand_in, arguments = tmp_path / "browser", tmp_path / "arguments"
    stand_in.write_text(
        f"#!/bin/sh\necho \"$@\" > '{arguments}.new'\nmv '{arguments}.new' '{arguments}'\n"
    )
    stand_in.chmod(0o700)
    with dashboard(tmp_path / "archive", BROWSER=str(stand_in)) as server:
        for _ in range(PATIENCE_MS // 100):
            if not arguments.exists():
                time.sleep(0.1)
        (opened,) = arguments.read_text().split()
        file = Path(url2pathname(opened.removeprefix("file://")))
        assert server.token not in opened
        assert file.parent.stat().st_mode & 0o777 == 0o700
        page.goto(opened, wait_until="commit")
        expect(button(page, "Index a folder")).to_be_visible()
        assert page.url == f"{server.address}/"
        assert not file.parent.exists()
        page.goto("about:blank")
