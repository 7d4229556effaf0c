"""A lab's folders of numbered contents, as slide files or as feature files, and their tables."""

import csv
import io
from functools import cache

import numpy as np
from PIL import Image

from engine import Archive
from engine.demo.tissue import draw_tissue
from engine.slides.identity import content_id


def write_table(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("slide_id", "patient", "label"), *rows])
    return path


def owners(archive):
    return {slide.slide_id: (slide.patient, slide.label) for slide in archive.slides()}


class Features:
    suffix = ".npy"
    command = ("import-features", "--encoder", "toy")

    def __init__(self, root):
        self.root, self.archive, self.numbers = root, Archive.open(root / "archive"), {}

    @staticmethod
    def content(number):
        file = io.BytesIO()
        np.save(file, np.random.default_rng(number).normal(number % 2, 1, (6, 8)))
        return file.getvalue()

    def write(self, name, number):
        path = self.root / f"{name}{self.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.content(number))
        self.numbers[content_id(path)] = number
        return path

    def add(self, folder, table=None, **options):
        return self.archive.import_features(
            self.root / folder, encoder="toy", labels=table, **options
        )

    def slides(self):
        """Each slide's record, by the number of its content."""
        return {self.numbers[s.content_id]: s for s in self.archive.slides()}

    def owners(self):
        return {number: (slide.patient, slide.label) for number, slide in self.slides().items()}


class Scans(Features):
    suffix = ".jpg"
    command = ("index", "--mpp", "2")

    @staticmethod
    @cache
    def content(number):
        file = io.BytesIO()
        Image.fromarray(draw_tissue("adenocarcinoma", (260, 260), seed=number)).save(file, "JPEG")
        return file.getvalue()

    def add(self, folder, table=None, **options):
        return self.archive.index(self.root / folder, labels=table, mpp=2, **options)
