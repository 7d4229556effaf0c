"""Drawing in the viewer, with a mouse and with fingers, in a real browser."""

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from engine.archive import Archive
from engine.demo.pyramids import write_pyramid
from engine.demo.tissue import draw_tissue
from engine.geometry import transform_points
from tests.support.browser import button, dashboard, drag, settle, slide_to_canvas, viewer_canvas

TRIANGLE = [(100, 200), (500, 200), (100, 550)]


def touch(page, canvas, *moments):
    """Fingers land at the first list of points, move through the rest, and lift."""
    corner, session = canvas.bounding_box(), page.context.new_cdp_session(page)
    kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
    for kind, points in zip(kinds, [*moments, []], strict=True):
        fingers = [{"x": corner["x"] + x, "y": corner["y"] + y} for x, y in points]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})


def test_the_shape_that_is_drawn_is_the_one_that_is_sought(page, tmp_path):
    write_pyramid(tmp_path / "a.tif", draw_tissue("adenocarcinoma", (800, 600), 1), 2.0)
    archive = Archive.open(tmp_path / "archive")
    archive.index(tmp_path / "a.tif")
    with dashboard(archive.path) as server:
        page.goto(server.link("/?by=box"))
        canvas = viewer_canvas(page)
        view = slide_to_canvas(canvas)

        def on_screen(*points):
            return transform_points(view, np.array(points)).tolist()

        button(page, "Polygon").click()
        for x, y in on_screen(*TRIANGLE, TRIANGLE[0]):
            canvas.click(position={"x": x, "y": y})
        button(page, "Brush").click()
        page.get_by_role("slider", name="Size of the brush").fill("40")
        drag(page, canvas, *on_screen((600, 500), (700, 500)))
        button(page, "Undo").click()
        start, end = on_screen((600, 300), (700, 300))
        touch(page, canvas, [start], [end])
        button(page, "Eraser").click()
        drag(page, canvas, *on_screen((200, 300), (200, 300)))
        # Two fingers move the slide, and rub nothing out.
        touch(page, canvas, [start, end], on_screen((600, 340), (700, 340)))
        settle(page)
        assert slide_to_canvas(canvas)[1, 2] > view[1, 2] + 10
        button(page, "Search this shape").click()
        expect(page.locator('.ss-card img[src^="data:image/svg"]')).to_have_count(1)
        expect(button(page, "Add an example")).to_be_visible()

        sought = archive.history.get(archive.history.latest(1)[0].search_id).source
        radius = 20 / view[0, 0]
        meant = shapely.Polygon(TRIANGLE) - shapely.Point(200, 300).buffer(radius)
        meant |= shapely.LineString([(600, 300), (700, 300)]).buffer(radius)
        assert shapely.hausdorff_distance(shapely.from_wkt(sought.outline), meant) < 3
        assert shapely.from_wkt(sought.outline).area == pytest.approx(meant.area, rel=0.015)

        page.get_by_role("link", name="Search", exact=True).click()
        expect(button(page, "Search this shape")).to_be_enabled()
        page.goto("about:blank")
