"""Small inputs for dashboard tests, and a way to visit pages without a browser."""

import csv
import html
import io
import re
import runpy

import numpy as np
from PIL import Image
from streamlit import config
from streamlit.testing.v1 import AppTest

from engine.dashboard import archives
from engine.dashboard.navigation import page_path
from engine.demo.pyramids import write_pyramid
from engine.demo.stains import TRICHROME
from engine.demo.tissue import draw_tissue
from engine.geometry import Region
from engine.history import _jpegs
from engine.locations import app_folder
from engine.slides.opening import open_slide

SIZE = (1400, 1100)
PLACE = Region(720, 540, 480, 360, angle=30)
AWKWARD_LABEL = "=1+1 <b>bold</b> **stars** ![x](/x.png) :tada:"
AWKWARD_NAME = "b & [c]#1 100%"

# As `serve` does: collecting garbage after each page would walk all of PyTorch.
config.set_option("runner.postScriptGC", False)


def write_slides(folder):
    """Three slides of two patients, a broken file, and a label table, which is returned."""
    folder.mkdir(parents=True)
    sections = {
        "a": ("p1", "adenocarcinoma", draw_tissue("adenocarcinoma", SIZE, 1)),
        "a-trichrome": (
            "p1",
            "adenocarcinoma",
            draw_tissue("adenocarcinoma", SIZE, 1, cut=1, stain=TRICHROME),
        ),
        AWKWARD_NAME: ("p2", AWKWARD_LABEL, draw_tissue("adenocarcinoma", SIZE, 2)),
    }
    for name, (_, _, pixels) in sections.items():
        write_pyramid(folder / f"{name}.tif", pixels, 2.0)
    (folder / "broken.svs").write_bytes(b"not a slide")
    rows = [(name, patient, label) for name, (patient, label, _) in sections.items()]
    return _write_table(folder.parent / "labels.csv", rows)


def write_features(folder):
    """Bags of two well-separated labels, two of them unlabelled, and their table."""
    folder.mkdir(parents=True)
    random, rows = np.random.default_rng(0), []
    for number in range(26):
        bag = random.normal(size=(12, 8)).astype(np.float32)
        bag[:, number % 2] += 4
        np.save(folder / f"s{number:02}.npy", bag)
        rows.append((f"s{number:02}", f"p{number}", ("even", "odd")[number % 2] * (number < 24)))
    return _write_table(folder.parent / "feature-labels.csv", rows)


def query_png(slide_path):
    with open_slide(slide_path) as slide:
        return png(slide.read_region(PLACE, (480, 360)))


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def visit(archive, page, /, **address):
    archives.set_home(archive.path)
    app = AppTest.from_string(f"from {__name__} import run_app\nrun_app()", default_timeout=240)
    app.run().switch_page(str(page_path(page)))
    app.query_params.update(address)
    return rerun(app)


def run_app():
    runpy.run_path(str(app_folder() / "app.py"))["main"]()


def rerun(app):
    app = app.run()
    assert not app.exception, app.exception[0].stack_trace
    return app


def click(app, label):
    return rerun(labelled(app.button, label).click())


def labelled(widgets, label):
    (widget,) = (widget for widget in widgets if widget.label == label)
    return widget


def words(app):
    """The text of the page's HTML parts."""
    return html.unescape(re.sub(r"<[^>]*>", " ", " ".join(part.value for part in app.html)))


def _write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("slide_id", "patient", "label"), *rows])
    return path


def keep(archive, search, image=None, before=None):
    """Put a made-up search in the history."""
    return archive.history._keep(search, _jpegs(image), before or archive._store.catalog.snapshot())
