"""URICA as published, and the baselines."""

import math

import numpy as np
import pytest

from engine import Archive, Region, SlideScoutError
from engine.evaluation.region_methods import region_method
from engine.evaluation.slide_methods import vote_slides
from engine.geometry import iou
from engine.progress import ignore_progress
from engine.records.regions import EVERY_SLIDE, SlideFilter
from engine.records.slides import SlideRecord
from engine.sets.affine_identifiers import consistent_gain, pair_gains
from engine.sets.windows import clipped, tessellation_similarity
from tests.support.archives import cut, pixels_of, write_slide


@pytest.mark.parametrize("bins", [True, False])
@pytest.mark.parametrize("degrees", [-179, -60, 0, 179.5])
def test_affine_identifiers_keep_the_sign_and_cross_the_half_turn(bins, degrees):
    rng = np.random.default_rng(0)
    query = rng.uniform(0, 500, (40, 2)) @ (1, 1j)
    gain = 1.3 * np.exp(1j * math.radians(degrees))
    slide = gain * query + rng.normal(0, 10, (40, 2)) @ (1, 1j)
    slide[:8] = rng.uniform(-500, 500, (8, 2)) @ (1, 1j)
    assert abs(consistent_gain(pair_gains(query, slide, 100), bins=bins) - gain) < 0.05


def test_the_clipping_rule():
    slide = SlideRecord("s", "s.tif", "0", width=1000, height=1000)
    assert clipped(Region(500, 500, 200, 100), slide) == Region(500, 500, 200, 100)
    assert clipped(Region(90, 500, 200, 100), slide) == Region(90, 500, 180, 90)  # 81% is left.
    assert clipped(Region(80, 500, 200, 100), slide) is None  # 64% would be.


def test_tessellation_similarity_of_a_worked_case():
    first, second = np.array([[1.0, 0], [0, 2]]), np.array([[3.0, 0], [1, 0]])
    assert tessellation_similarity(first, second, (100, 100), (300, 300)) == pytest.approx(0.5)
    # Sides of (2, 0.5) against (1, 1), once the areas are equal.
    wide = tessellation_similarity(first, second, (400, 100), (300, 300))
    assert wide == pytest.approx(0.5 * math.exp(-1.5))


def test_urica_finds_the_place_beside_dense(tmp_path):
    archive = Archive.open(tmp_path / "archive")
    paths = [write_slide(tmp_path, name, 700) for name in ("colon-1", "node-1")]
    archive.index(paths)
    archive.index(paths, method="urica")
    assert archive.embedding_sets() == [
        "dense-resnet18",
        "urica-resnet18",
    ]
    region = Region(370, 330, 448, 448, 8)
    image = cut(pixels_of("colon-1", 700), region)
    hit = archive.search(image, embedding_set="urica", mpp=2).hits[0]
    assert (hit.slide_id, hit.same_tissue) == ("colon-1", False)
    assert iou(hit.region, region) > 0.6
    assert archive.search(image).hits[0].same_tissue  # The first set stays the default.


def test_anchor_votes_find_the_slide_of_the_same_kind(cohort_archive):
    searched = cohort_archive._open_sets.similar()
    others = searched.passing(SlideFilter(exclude_patient="009"))
    assert vote_slides(searched, "node-1", others, 3)[0][0] == "node-2"


@pytest.mark.parametrize(
    ("name", "least"), [("sift", 0.98), ("adjacent", 0.1), ("sample", 0.1), ("slide", 0.1)]
)
def test_each_baseline_finds_the_slide_and_honours_a_filter(cohort_archive, name, least):
    method = region_method(cohort_archive._open_sets, name, ignore_progress)
    region = Region(550, 550, 700, 700, 20, mirrored=name == "sift")
    image = cut(pixels_of("breast-1"), region)
    hit = method(image, 2.0, 3, EVERY_SLIDE)[0]
    assert hit.slide_id == "breast-1"
    assert iou(hit.region, region) > least
    assert "breast-1" not in {h.slide_id for h in method(image, 2.0, 3, SlideFilter(site="colon"))}


def test_an_unknown_method_is_refused(cohort_archive):
    with pytest.raises(SlideScoutError, match="dense, urica, sift"):
        region_method(cohort_archive._open_sets, "orb", ignore_progress)
