"""From files to the right rectangle, with the real encoder."""

import itertools
import shutil

import numpy as np
import pytest
from PIL import Image

from engine import Archive, Region, SlideLabels, SlideRegion, SlideScoutError
from engine.demo.tissue import draw_tissue
from engine.evaluation.region_queries import region_queries
from engine.geometry import iou, shared_area
from engine.records.experiments import QUERY_KINDS
from engine.slides.alterations import alter
from tests.support.archives import COHORT, assert_found, cut, pixels_of

REGION = Region(560, 540, 460, 380, 35)


@pytest.fixture(scope="module")
def stranger():
    return draw_tissue("adenocarcinoma", (900, 900), seed=77)[250:650, 250:650]


@pytest.mark.parametrize("seed", range(10))
def test_any_angle_zoom_and_mirror_is_found(cohort_archive, seed):
    rng = np.random.default_rng(seed)
    name, zoom = list(COHORT)[seed % 5], 2 ** rng.uniform(-1, 1)
    region = Region(
        *rng.uniform(450, 650, 2), *rng.uniform(300, 500, 2), rng.uniform(-180, 180), seed % 2 == 1
    )
    result = cohort_archive.search(alter(cut(pixels_of(name), region, zoom), rng))
    assert_found(result, name, region)
    assert result.hits[0].region.mirrored == region.mirrored
    assert result.query_mpp == pytest.approx(2 / zoom, rel=0.02)
    assert [hit.same_tissue for hit in result.hits] == [True] + [False] * 9


@pytest.mark.parametrize("kind", QUERY_KINDS[2:])
def test_hard_kinds_of_query_are_found(cohort_archive, kind):
    searched = cohort_archive._open_sets.similar()
    for query in region_queries(searched.store, searched.slides, kind, 3, seed=0):
        assert_found(cohort_archive.search(query.image, k=1), query.slide_id, query.region, 0.85)


def test_a_screenshot_with_a_frame_is_found(cohort_archive):
    region = Region(550, 550, 800, 500, -20)
    shot = cut(pixels_of("colon-2"), region, 3.2)
    shot[:150], shot[:, :420], shot[1450:1465, 2000:2400] = (45, 45, 48), (60, 63, 65), 0
    assert_found(cohort_archive.search(Image.fromarray(shot)), "colon-2", region)


def test_a_long_thin_crop_is_found(cohort_archive):
    region = Region(550, 550, 900, 70, 10)
    assert_found(
        cohort_archive.search(cut(pixels_of("colon-2"), region, 2)), "colon-2", region, 0.9
    )


def test_a_wrongly_stated_scale_is_corrected(cohort_archive):
    result = cohort_archive.search(cut(pixels_of("node-1"), REGION), mpp=16)
    assert_found(result, "node-1", REGION)
    assert "2 µm/px, not the 16" in result.notes[0]


def test_a_small_eyepiece_field_in_a_large_dark_photo_is_found(cohort_archive):
    region = Region(550, 550, 1000, 700, 80)
    photo = cut(pixels_of("colon-1"), region)
    photo[np.hypot(*(np.indices((700, 1000)) - [[[350]], [[500]]])) > 230] = 8
    assert_found(cohort_archive.search(photo), "colon-1", region)


def test_a_region_of_an_indexed_slide_is_a_query(cohort_archive):
    assert_found(cohort_archive.search(SlideRegion("node-1", REGION)), "node-1", REGION)


def test_a_stranger_gets_similar_tissue_that_is_never_marked_the_same(cohort_archive, stranger):
    for mpp in (2.0, None):
        hits = cohort_archive.search(stranger, k=5, mpp=mpp).hits
        assert len(hits) == 5
        assert not any(hit.same_tissue for hit in hits)
        assert cohort_archive.slide(hits[0].slide_id).label == "adenocarcinoma"


def test_similar_hits_are_different_places_on_several_slides(cohort_archive):
    hits = cohort_archive.search(cut(pixels_of("colon-1"), REGION), k=12).hits
    assert len({hit.slide_id for hit in hits}) >= 4
    assert [hit.score for hit in hits[1:]] == sorted((hit.score for hit in hits[1:]), reverse=True)
    for first, second in itertools.combinations(hits, 2):
        if first.slide_id == second.slide_id:
            assert shared_area(first.region, second.region) < 0.3 * REGION.width * REGION.height


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"site": "Lymph Node"}, {"node-1", "node-2"}),
        ({"label": "ductal carcinoma"}, {"breast-1"}),
        ({"in_slide": "node-2"}, {"node-2"}),
        ({"exclude_patient": "007"}, set(COHORT) - {"colon-1"}),
        ({"exclude_patient": "007", "site": "colon"}, {"colon-2"}),
    ],
)
def test_filters_fill_k(cohort_archive, filters, expected):
    image = cut(pixels_of("colon-1"), Region(550, 550, 160, 160, 10))
    hits = cohort_archive.search(image, k=20, **filters).hits
    assert len(hits) == 20
    assert {hit.slide_id for hit in hits} == expected
    assert not any(hit.same_tissue for hit in hits)


def test_asking_for_more_than_exists_ends(cohort_archive, stranger):
    assert 3 <= len(cohort_archive.search(stranger, k=1000, mpp=2, site="breast").hits) < 100


def test_a_filter_that_nothing_passes_says_what_there_is(cohort_archive, stranger):
    result = cohort_archive.search(stranger, site="liver")
    assert result.hits == ()
    assert "breast, colon, lymph node" in result.notes[0]


def test_too_little_tissue_gets_advice(cohort_archive, stranger):
    assert "Zoom out" in cohort_archive.search(stranger, mpp=0.25).notes[0]


def test_the_heat_map_is_hot_where_the_query_was_cut(cohort_archive):
    region = Region(420, 640, 200, 200, 70)
    rows = cohort_archive.regions.heat_map(cut(pixels_of("breast-1"), region), "breast-1", mpp=2)
    near = np.hypot(rows[:, 0] - region.x, rows[:, 1] - region.y) < 70
    assert rows[near, 3].mean() > np.percentile(rows[:, 3], 80)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"query": np.full((300, 300, 3), 244, np.uint8)}, "blank"),
        ({"query": np.zeros((8, 300, 3), np.uint8)}, "too small"),
        ({"query": "no-such-file.png"}, "no-such-file.png"),
        ({"query": SlideRegion("node-1", Region(5, 5, 0, 10))}, "no rectangle"),
        ({"query": SlideRegion("node-1", Region(5, 9000, 99, 99))}, "lies outside"),
        ({"query": "drawn.geojson"}, "were drawn on"),
        ({"k": 0}, "1 to 1,000"),
        ({"k": 1001}, "1 to 1,000"),
        ({"mpp": float("nan")}, "µm/px"),
        ({"in_slide": "nobody"}, "no slide 'nobody'"),
        ({"embedding_set": "urica"}, "has no set"),
    ],
)
def test_a_bad_question_gets_a_one_line_cause(cohort_archive, stranger, arguments, cause):
    with pytest.raises(SlideScoutError, match=cause) as caught:
        cohort_archive.search(**{"query": stranger, **arguments})
    assert "\n" not in str(caught.value)


def test_an_empty_archive_says_so(tmp_path, stranger):
    with pytest.raises(SlideScoutError, match="no slides"):
        Archive.open(tmp_path).search(stranger)


def test_an_archive_of_one_small_image_with_no_scale(tmp_path, stranger):
    Image.fromarray(stranger[:240, :240]).save(tmp_path / "field.png")
    archive = Archive.open(tmp_path / "archive")
    (result,) = archive.index(tmp_path / "field.png").files
    assert "No scale" in result.warnings[0]
    assert archive.slide("field").mpp is None
    region = Region(120, 120, 140, 140, -130)
    assert_found(archive.search(cut(stranger, region)), "field", region, 0.95)
    assert archive.search(pixels_of("node-1")[400:700, 400:700]).hits[0].same_tissue is False


def test_a_rescan_is_the_same_tissue_too(tmp_path, stranger):
    Image.fromarray(stranger).save(tmp_path / "first.png")
    Image.fromarray(alter(np.rot90(stranger).copy(), np.random.default_rng(0))).save(
        tmp_path / "second.png"
    )
    archive = Archive.open(tmp_path / "archive")
    archive.index(tmp_path, mpp=2)
    region = Region(200, 200, 250, 250, 15)
    hits = archive.search(cut(stranger, region)).hits
    assert [(hit.slide_id, hit.same_tissue) for hit in hits[:2]] == [
        ("first", True),
        ("second", True),
    ]
    assert iou(hits[1].region, Region(200, 200, 250, 250, -75)) > 0.97


@pytest.mark.parametrize("name", ["colon-1", "node-2", "breast-1"])
def test_other_patients_hits_are_the_same_whether_or_not_the_own_is_left_out(cohort_archive, name):
    image, patient = cut(pixels_of(name), Region(520, 560, 420, 360, 40)), COHORT[name][2]
    alone = cohort_archive.search(image, exclude_patient=patient).hits
    mixed = [hit for hit in cohort_archive.search(image).hits if hit.slide_id != name]
    best_alone, best_mixed = (
        {h.slide_id: h.score for h in hits[::-1] if not h.weak} for hits in (alone, mixed)
    )
    assert best_alone or name == "breast-1"
    assert best_mixed == pytest.approx(best_alone, abs=0.005)


def test_hits_spread_over_the_slides_of_an_archive_of_one_patient(cohort_archive, tmp_path):
    archive = Archive.open(shutil.copytree(cohort_archive.path, tmp_path / "copy"))
    for name in COHORT:
        archive.edit(name, SlideLabels(patient="one"))
    same, *similar = archive.search(cut(pixels_of("colon-1"), REGION)).hits
    assert same.same_tissue
    assert len({hit.slide_id for hit in similar}) >= 4
