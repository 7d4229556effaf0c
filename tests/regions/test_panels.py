"""Figures: each panel is found, and a hit covers only what agrees."""

import shutil

import cv2
import numpy as np
import pytest

from engine import Archive, Region
from engine.demo.tissue import draw_tissue
from engine.geometry import iou, nearest_region, placement, translation
from engine.regions.seams import cut_at_seams
from engine.slides.alterations import compress
from engine.slides.query import box_slices
from tests.support.archives import assert_found, cut, pixels_of, write_slide

OUTSIDER = None


def figure(panels, background=255):
    """Panels are a slide, a box, an angle and a zoom."""
    width, height = np.max([np.add(box[:2], box[2:]) for _, box, *_ in panels], axis=0)
    image = np.full((height, width, 3), background, np.uint8)
    for letter, (name, box, angle, zoom) in zip("ABCDEF", panels, strict=False):
        pixels = pixels_of(name) if name else draw_tissue("adenocarcinoma", (1100, 1100), seed=77)
        image[box_slices(box)] = cut(pixels, region_of(box, angle, zoom), zoom)
        cv2.putText(image, letter, (box[0] + 8, box[1] + 30), 2, 1, (0, 0, 0), 2)
    return compress(image, 90)


def region_of(box, angle, zoom):
    return Region(550, 550, box[2] / zoom, box[3] / zoom, angle)


def overlap(first, second):
    ends = np.minimum(np.add(first[:2], first[2:]), np.add(second[:2], second[2:]))
    return (ends - np.maximum(first[:2], second[:2])).clip(0).prod()


def assert_shows(hit, panel, least=0.9):
    name, box, angle, zoom = panel
    assert (hit.slide_id, hit.same_tissue) == (name, True)
    assert overlap(hit.part, box) >= 0.99 * hit.part[2] * hit.part[3]
    assert overlap(hit.part, box) >= least * box[2] * box[3]
    matrix = placement(region_of(box, angle, zoom), box[2:]) @ translation(-box[0], -box[1])
    true = nearest_region(matrix @ translation(*hit.part[:2]), hit.part[2:])
    assert iou(hit.region, true) > 0.96
    pairs = np.array(hit.matches)
    landed = pairs[:, :2] @ matrix[:2, :2].T + matrix[:2, 2]
    assert np.median(np.abs(landed - pairs[:, 2:])) < 4


@pytest.mark.parametrize(("gap", "background"), [(12, 255), (6, 0), (0, 255)])
def test_each_of_three_unequal_panels_is_found(cohort_archive, gap, background):
    panels = [
        ("colon-1", (0, 0, 560, 560 + gap), 20, 1.2),
        ("node-1", (560 + gap, 0, 300, 280), -100, 1),
        ("breast-1", (560 + gap, 280 + gap, 300, 280), 170, 0.7),
    ]
    result = cohort_archive.search(figure(panels, background), k=3)
    for hit, panel in zip(result.hits, panels, strict=True):
        assert_shows(hit, panel)
    assert (result.query_mpp, result.notes) == (None, ())


def test_one_place_at_two_zooms_is_two_hits(cohort_archive):
    panels = [("colon-2", (0, 0, 400, 400), 0, 0.8), ("colon-2", (0, 408, 400, 400), 0, 1.2)]
    for hit, panel in zip(cohort_archive.search(figure(panels), k=2).hits, panels, strict=True):
        assert_shows(hit, panel)


def test_parts_are_in_the_pixels_of_a_large_figure_as_given(cohort_archive):
    panels = [("colon-1", (0, 0, 1500, 900), 0, 3), ("node-2", (1520, 0, 1100, 900), 45, 2.5)]
    for hit, panel in zip(cohort_archive.search(figure(panels), k=2).hits, panels, strict=True):
        assert_shows(hit, panel)


def test_a_panel_from_outside_gets_only_similar_tissue(cohort_archive):
    panels = [("node-1", (0, 0, 600, 400), 30, 1), (OUTSIDER, (600, 0, 260, 400), 0, 1)]
    result = cohort_archive.search(figure(panels))
    same, *similar = result.hits
    assert_shows(same, panels[0])
    assert [hit.same_tissue for hit in similar] == [False] * 9
    assert overlap(similar[0].part, panels[1][1]) > 0.9 * 260 * 400
    assert cohort_archive.slide(similar[0].slide_id).label == "adenocarcinoma"
    assert "1 of the picture's 2 parts" in result.notes[0]


def test_an_inset_is_found_and_left_out_of_the_picture_under_it(cohort_archive):
    panels = [("colon-1", (0, 0, 800, 640), 10, 1.3), ("node-2", (540, 400, 240, 220), 60, 1)]
    under, inset = cohort_archive.search(figure(panels), k=2).hits
    assert_shows(under, panels[0], least=0.6)
    assert overlap(under.part, panels[1][1]) == 0
    assert_shows(inset, panels[1])


def test_an_inset_is_found_in_a_picture_from_outside(cohort_archive):
    panels = [(OUTSIDER, (0, 0, 800, 640), 10, 1.3), ("breast-1", (30, 330, 300, 280), 60, 1)]
    (same,) = [hit for hit in cohort_archive.search(figure(panels)).hits if hit.same_tissue]
    assert_shows(same, panels[1])


@pytest.mark.parametrize("shade", [0, 110, 255])
def test_a_box_laid_over_the_tissue_is_left_out(cohort_archive, shade):
    panel, cover = ("colon-1", (0, 0, 600, 500), 10, 1), (380, 290, 200, 190)
    image = figure([panel])
    image[box_slices(cover)] = shade
    (hit,) = cohort_archive.search(image, k=1).hits
    assert_shows(hit, panel, least=0.55)
    assert overlap(hit.part, cover) == 0


def test_a_fluorescent_panel_is_not_taken_for_a_frame(cohort_archive):
    panels = [("colon-1", (0, 0, 500, 400), 10, 1), (OUTSIDER, (500, 0, 300, 400), 0, 1)]
    image = figure(panels)
    nuclei = (150 - image[:, 500:, 1].astype(int)).clip(0, 80)
    image[:, 500:] = nuclei[..., None] * (0, 1, 3)
    assert_shows(cohort_archive.search(image, k=1).hits[0], panels[0])


def test_a_named_slide_is_searched_for_each_panel(cohort_archive):
    panels = [("colon-1", (0, 0, 300, 300), 0, 1), ("node-1", (310, 0, 300, 300), 0, 1)]
    result = cohort_archive.search(figure(panels), in_slide="colon-2", k=4)
    assert [(hit.slide_id, hit.same_tissue) for hit in result.hits] == [("colon-2", False)] * 4
    assert len({hit.part for hit in result.hits}) == 2
    assert "not found on colon-2" in result.notes[0]


def test_filters_hold_for_every_panel(cohort_archive):
    panels = [("colon-1", (0, 0, 400, 400), 0, 1), ("node-1", (410, 0, 400, 400), 0, 1)]
    hits = cohort_archive.search(figure(panels), exclude_patient="007").hits
    assert_shows(hits[0], panels[1])
    assert len(hits) == 10
    assert "colon-1" not in {hit.slide_id for hit in hits}


def test_a_panel_whose_slide_cannot_be_read_is_marked_unchecked(tmp_path):
    archive = Archive.open(tmp_path / "archive")
    archive.index([write_slide(tmp_path / name, name) for name in ("colon-1", "node-1")])
    shutil.rmtree(tmp_path / "colon-1")
    image = np.hstack([pixels_of(name, 500)[100:400, 100:400] for name in ("colon-1", "node-1")])
    hits = archive.search(image, k=2).hits
    assert [(hit.slide_id, hit.same_tissue, hit.unchecked) for hit in hits] == [
        ("node-1", True, False),
        ("colon-1", False, True),
    ]
    assert hits[1].part == pytest.approx((0, 0, 300, 300), abs=5)


def test_two_fragments_with_glass_between_them_are_one_picture(tmp_path):
    pixels = pixels_of("colon-1").copy()
    pixels[:, 470:630] = 243
    cv2.imwrite(str(tmp_path / "cores.png"), pixels[..., ::-1])
    archive = Archive.open(tmp_path / "archive")
    # The first slide has hardly room for a second hit of this size.
    archive.index([tmp_path / "cores.png", write_slide(tmp_path, "colon-2", 1100)], mpp=2)
    region = Region(550, 550, 700, 400)
    result = archive.search(cut(pixels, region), k=2)
    assert_found(result, "cores", region)
    assert [hit.part for hit in result.hits] == [None] * 2


def test_enlarged_pixels_are_no_seams():
    blocky = np.repeat(np.repeat(pixels_of("colon-1")[500:600, 500:600], 6, 0), 6, 1)
    assert cut_at_seams(blocky, (0, 0, 600, 600)) == [(0, 0, 600, 600)]
