"""From a name to a chart, in a real browser."""

import numpy as np
from playwright.sync_api import expect

from engine.archive import Archive
from engine.demo.pyramids import write_pyramid
from engine.demo.tissue import draw_tissue
from engine.geometry import transform_points
from tests.support.browser import button, dashboard, drag, settle, slide_to_canvas, viewer_canvas


def test_a_concept_is_painted_answered_estimated_and_renamed(page, tmp_path):
    for seed, name in enumerate("ab"):
        write_pyramid(tmp_path / f"{name}.tif", draw_tissue("adenocarcinoma", (640, 480), seed), 2)
    archive = Archive.open(tmp_path / "archive")
    archive.index([tmp_path / "a.tif", tmp_path / "b.tif"])
    with dashboard(archive.path) as server:
        page.goto(server.link("/concepts"))
        button(page, "Teach a new concept").click()
        page.get_by_label("What is the tissue called?").fill("Glands")
        button(page, "Start painting").click()
        canvas = viewer_canvas(page)
        stroke = transform_points(slide_to_canvas(canvas), np.array([(260, 240), (320, 240)]))
        drag(page, canvas, *stroke.tolist())
        expect(page.get_by_text("Glands, roughly")).to_be_visible()
        (painted,) = (
            one for one in archive.concepts.get("Glands").examples if one.verdict == "like"
        )
        assert np.allclose((painted.place.region.x, painted.place.region.y), (290, 240), atol=2)

        page.get_by_text("Questions", exact=True).click()
        expect(page.get_by_text("0 answers so far")).to_be_visible()
        settle(page)
        page.keyboard.press("n")
        expect(page.get_by_text("1 example, 1 counter-example")).to_be_visible()

        page.get_by_text("Measure", exact=True).click()
        button(page, "Quick estimate").click()
        shares = {
            one.slide_id: one.share for one in archive.concepts.estimate("Glands").measurements
        }
        points = page.locator(".mark-symbol path")
        expect(points).to_have_count(2)
        settle(page)
        points.nth(sorted(shares, key=shares.get).index("b")).click()
        page.wait_for_url("**view=slide&slide=b")
        viewer_canvas(page)

        button(page, "Change").first.click()
        page.get_by_label("Name", exact=True).fill("Acini")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_text("Acini, roughly")).to_be_visible()
        assert [one.name for one in archive.concepts.all()] == ["Acini"]
        page.goto("about:blank")
