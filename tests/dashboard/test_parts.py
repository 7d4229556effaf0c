from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ImageColor

from engine import Hit, SearchResult
from engine.dashboard import parts, theme, wording
from engine.dashboard.evaluation.bars import with_interval
from engine.dashboard.layers import heat_picture
from engine.dashboard.results.grouping import sort_hits
from engine.dashboard.uploads import safe_name
from engine.figures import captions
from engine.figures.captions import scale_bar
from engine.geometry import Region
from engine.jobs.outcomes import outcome_of
from engine.records.cases import CaseOptions
from engine.records.regions import RegionOptions, SlideFilter, SlideRegion
from engine.records.searches import RegionSearch
from engine.records.slides import SlideLabels
from tests.support.dashboard_archives import PLACE, keep


def test_a_rounded_interval_still_holds_its_value():
    assert with_interval(SimpleNamespace(value=0.5, low=0.412, high=0.6)) == "0.500 (0.41 to 0.60)"
    narrow = SimpleNamespace(value=0.999, low=0.998, high=1.0)
    assert with_interval(narrow) == "0.999 (0.998 to 1.000)"


def test_text_for_a_markdown_widget_is_escaped():
    assert parts.literal("é_1 ![x](y) :tada:") == r"é\_1 \!\[x\]\(y\) \:tada\:"


def test_a_heat_map_puts_each_square_in_its_place():
    squares = np.array([[150, 250, 100, 0.0], [250, 250, 100, 0.0], [350, 350, 100, 1.0]])
    picture, region = heat_picture(squares)
    assert region == Region(250, 300, 300, 200)
    assert picture.size == (3, 2)
    assert picture.getpixel((0, 0))[:3] == ImageColor.getrgb(theme.HEAT[0])
    assert picture.getpixel((2, 1)) == (*ImageColor.getrgb(theme.HEAT[-1]), 255)
    assert picture.getpixel((2, 0))[3] == 0


def test_a_heat_map_with_a_span_does_not_stretch_a_poor_likeness():
    squares = np.array([[50, 50, 100, -0.2], [150, 50, 100, 0.25]])
    picture, _ = heat_picture(squares, (0, 1))
    colours = [picture.getpixel((x, 0))[:3] for x in (0, 1)]
    assert colours == [ImageColor.getrgb(colour) for colour in theme.HEAT[:2]]


def test_a_scale_bar_has_a_round_length():
    assert [scale_bar(microns) for microns in (25, 800, 1250, 5000)] == [
        *((0.4, "10 µm"), (0.25, "200 µm"), (0.4, "500 µm"), (0.4, "2 mm"))
    ]


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("Färbung 1.svs", "Färbung 1.svs"),
        ("../a:b.svs", "_a_b.svs"),
        ("..", "_"),
        ("NUL.svs", "_NUL.svs"),
        ("é" * 300 + ".svs", "é" * 98 + ".svs"),
    ],
)
def test_uploads_get_names_that_are_safe_everywhere(name, safe):
    assert safe_name(name) == safe


def test_numbers_are_put_in_plain_words():
    assert [captions.magnification(mpp) for mpp in (0.252, 2, 8.1)] == ["40×", "5×", "1.2×"]
    assert captions.turn(Region(0, 0, 1, 1, 350, True)) == "−10° mirrored"
    assert captions.extent(PLACE, 2) == "960 × 720 µm"
    assert captions.extent(PLACE, None) == "480 × 360 px"
    assert [wording.duration(s) for s in (1, 59, 4000)] == ["5 s", "1 min", "1 h 7 min"]
    assert wording.chance(0.9996) == "over 99%"


def test_a_kept_search_comes_back_as_it_was(archive):
    source, options = SlideRegion("a", PLACE), RegionOptions(3, only=SlideFilter(site="colon"))
    search = RegionSearch("Title", options, archive.search(source, k=3), (480, 360), source)
    search_id = keep(archive, search, np.full((1000, 4096, 3), 200, np.uint8))
    assert archive.history.get(search_id) == search
    assert archive.history.query_image(search_id).shape == (500, 2048, 3)
    archive.history.forget(search_id)
    assert archive.history.latest(5) == []


def test_indexing_again_encodes_only_the_rescaled_slide(archive):
    archive.edit("a", SlideLabels(mpp=1.0))
    assert outcome_of(archive.sets.encode_stale()).summary == "1 slide read."
    assert archive.sets.stale() == []
    assert archive.embedding_sets() == ["dense-resnet18"]


def test_an_uploaded_feature_file_joins_the_bank_and_is_searched_for(feature_archive, tmp_path):
    bag = np.random.default_rng(1).normal(size=(12, 8)) + 4 * np.eye(8)[0]
    np.save(tmp_path / "new.npy", bag)
    path = str(tmp_path / "new.npy")
    options = CaseOptions(3, "sr", patient="p99")
    feature_archive.history.search_cases(path, options, "chosen")
    assert feature_archive.slide("new").patient == "p99"
    result = feature_archive.history.get("chosen").filtered
    assert (result.slide_id, result.predicted_label, len(result.hits)) == ("new", "even", 3)


def test_a_kept_hit_stays_weak(archive):
    name = archive.slides()[0].slide_id
    hits = tuple(Hit(name, Region(99, 99, 50, 50), s, weak=s < 0.5) for s in (0.7, 0.5, 0.3))
    search = RegionSearch("Query", RegionOptions(), SearchResult(hits, 0), (50, 50))
    answer = sort_hits(archive, archive.history.get(keep(archive, search)))
    assert [one.hit.weak for one in answer.others.hits] == [False, False, True]
    assert answer.ranked[2].measures.startswith("weak, 0.30")
