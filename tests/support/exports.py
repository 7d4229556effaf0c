"""A small archive whose every name would give a patient away, and readers of what it exports."""

import base64
import csv
import io
import re

from PIL import Image

from engine import Archive
from engine.demo.pyramids import write_pyramid
from tests.support.archives import pixels_of

SIDE = 500
SLIDES = {
    "S21-0417": ("colon-1", "MRN-Smith", "adenocarcinoma", "ACC-901"),
    "S21-0418": ("colon-2", "MRN-Smith", "Adenocarcinoma", "ACC-902"),
    "S22-1190": ("node-1", "MRN-Jones", "=lymphoma <b>/ NOS</b>", "ACC-903"),
    "S23-0006": ("breast-1", "MRN-Patel", "carcinoma, as in S22-1190", "ACC-904"),
}
SECRETS = ("s21-", "s22-", "s23-", "mrn-", "smith", "jones", "patel", "acc-9", "ward-7", ".tif")


def named_archive(folder):
    slides = folder / "ward-7"
    slides.mkdir()
    rows = [("slide_id", "patient", "label", "accession", "site", "score")]
    for slide_id, (drawn, *labels) in SLIDES.items():
        write_pyramid(slides / f"{slide_id}.tif", pixels_of(drawn, SIDE), 2.0)
        rows.append((slide_id, *labels, "colon", "3+4"))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    archive = Archive.open(folder / "archive")
    archive.index(slides, labels=folder / "labels.csv")
    return archive


def slide_pixels(slide_id):
    return pixels_of(SLIDES[slide_id][0], SIDE)


def read_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def page_parts(page):
    """A page's text without its pictures, and each picture's bytes."""
    embedded = r"data:image/jpeg;base64,([\w+/=]+)"
    return re.sub(embedded, "", page), [base64.b64decode(one) for one in re.findall(embedded, page)]


def opened(content):
    return Image.open(io.BytesIO(content))
