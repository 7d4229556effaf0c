"""Marks, filters and longer lists on the Results page."""

import io
import json
import re
import zipfile
from dataclasses import asdict, replace

import numpy as np
import pytest
import shapely

from engine import Archive, Hit, SearchResult, SlideScoutError
from engine.dashboard.navigation import page_path
from engine.dashboard.results.grouping import in_full_rows
from engine.exchange.annotations import Annotation, to_geojson
from engine.geometry import Region, iou
from engine.records.regions import RegionOptions, SlideFilter, SlideRegion
from engine.records.searches import RegionSearch
from engine.records.slides import SlideLabels
from tests.dashboard.test_results import downloads_of, figure_of, last_id, rows_of
from tests.support.dashboard_archives import (
    AWKWARD_LABEL,
    AWKWARD_NAME,
    PLACE,
    click,
    keep,
    labelled,
    query_png,
    rerun,
    visit,
    words,
)
from tests.support.strokes import draw, line

SMALL = SlideRegion("a", Region(640, 480, 200, 200))


def opened(archive, **options):
    search_id = archive.history.search("Query", SMALL, RegionOptions(4, **options))
    return search_id, visit(archive, "results", search=search_id)


def made_up(archive, *hits):
    search = RegionSearch("Query", RegionOptions(), SearchResult(hits, 0), (480, 360))
    return keep(archive, search, np.zeros((360, 480, 3), np.uint8))


def ranks_shown(app):
    return [int(one.label.split()[-1]) for one in app.button if one.label.startswith("Open hit")]


def test_marks_are_kept_with_the_search_and_can_be_taken_back(archive):
    search_id, app = opened(archive)
    first = archive.history.get(search_id)
    click(app, "More like hit 2")
    crossed = archive.history.get(search_id).result.hits[2]
    click(app, "Less like hit 3")
    search = archive.history.get(search_id)
    liked = first.result.hits[1]
    assert (search.options.like, search.options.unlike) == ((liked.place,), (crossed.place,))
    assert not {liked.id, crossed.id} & {hit.id for hit in search.result.hits}
    marks = [(row["mark"], row["id"]) for row in rows_of(downloads_of(archive, search_id)[-1])]
    assert marks == [("like", liked.id), ("unlike", crossed.id)]

    app = visit(archive, "results", search=search_id)
    rerun(next(one for one in app.button if one.label == "Unmark").click())
    click(app, "Unmark")
    assert archive.history.get(search_id).result.hits == first.result.hits
    assert archive.history.count() == 1


def test_a_shape_on_any_slide_joins_the_open_search(archive):
    search_id, app = opened(archive)
    rerun(labelled(click(app, "Add an example").selectbox, "Slide").set_value(AWKWARD_NAME))
    draw(app, {"tool": "box", "box": asdict(PLACE)}, line("eraser", 50, (720, 540)))
    click(app, "Not like this")
    (example,) = archive.history.get(search_id).options.unlike
    assert (example.slide_id, iou(example.region, PLACE) > 0.99) == (AWKWARD_NAME, True)
    assert shapely.from_wkt(example.outline).area == pytest.approx(480 * 360 - 7800, abs=100)


def test_a_picture_joins_the_search_and_stays_through_later_marks(archive, slides_folder):
    search_id, app = opened(archive)
    first = archive.history.get(search_id).result.hits
    picture = query_png(slides_folder / f"{AWKWARD_NAME}.tif")
    rerun(labelled(click(app, "Add an example").button_group, "View").set_value("Upload a picture"))
    rerun(app.file_uploader[0].upload("mine.png", picture))
    assert "mine.png" in words(click(app, "Not like this"))
    search = archive.history.get(search_id)
    assert search.result.hits != first
    archive.history.refine(search_id, search.options)
    (kept,) = archive.history.get(search_id).pictures
    assert (kept.liked, kept.slide_ids) == (False, (AWKWARD_NAME,))
    assert archive.history.get(search_id).result.hits == search.result.hits
    click(app, "Unmark")
    assert archive.history.get(search_id).result.hits == first


def test_a_search_goes_with_the_slide_that_its_picture_shows(archive, slides_folder):
    options = RegionOptions(2, only=SlideFilter(in_slide="a"))
    search_id = archive.history.search("Query", SMALL, options)
    with pytest.raises(SlideScoutError, match=r"glass\.png: the image is blank"):
        archive.history.add_picture(search_id, "glass.png", np.full((99, 99, 3), 250, "u1"), True)
    picture = archive.pictures.cut(SlideRegion(AWKWARD_NAME, PLACE))
    archive.history.add_picture(search_id, "shot.png", picture, True)
    archive.remove(AWKWARD_NAME)
    assert archive.history.count() == 0


def test_another_process_sees_a_refined_search(archive):
    search_id = archive.history.search("Query", SMALL, RegionOptions(2))
    other = Archive.open(archive.path)
    assert len(other.history.get(search_id).result.hits) == 2
    archive.history.refine(search_id, RegionOptions(3))
    assert len(other.history.get(search_id).result.hits) == 3


def test_an_annotation_is_sought_as_it_was_drawn(archive):
    rings = [[[200, 200], [900, 200], [200, 800]], [[300, 300], [400, 300], [300, 400]]]
    shape = {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}
    app = visit(archive, "search", by="box", slide="a")
    feature = json.dumps({"type": "Feature", "geometry": shape, "properties": {}})
    click(rerun(app.file_uploader[0].upload("a.geojson", feature.encode())), "Search this shape")
    source = archive.history.get(last_id(archive)).source
    assert shapely.from_wkt(source.outline).area == 700 * 600 / 2 - 100 * 100 / 2


def test_filters_change_the_open_search_and_keep_its_marks(archive):
    for name, grade in (("a", "1"), ("a-trichrome", "2"), (AWKWARD_NAME, "3")):
        archive.edit(name, SlideLabels(columns={"grade": grade}))
    like = (SlideRegion(AWKWARD_NAME, PLACE),)
    search_id, app = opened(archive, like=like)
    rerun(labelled(app.multiselect, "Filter on another column").select("grade"))
    labelled(app.multiselect, "Only this grade").select("2").select("3")
    labelled(app.number_input, "Hits for a patient, at most").set_value(1)
    assert "grade 2 or 3" in words(click(app, "Apply"))
    search = archive.history.get(search_id)
    assert sorted(hit.slide_id for hit in search.result.hits) == ["a-trichrome", AWKWARD_NAME]
    assert search.options.like == like


def test_a_refused_change_is_told_first_and_loses_nothing(archive):
    search_id, app = opened(archive)
    before = archive.history.get(search_id)
    labelled(app.selectbox, "Similar with respect to").set_value("label")
    text = words(click(app, "Apply"))
    assert text.index("two different values") < text.index("Query")
    assert archive.history.get(search_id) == before
    assert sorted(ranks_shown(app)) == [1, 2, 3, 4]


def test_the_list_grows_and_keeps_to_one_patient_on_demand(archive):
    search_id, app = opened(archive)
    assert len(ranks_shown(click(app, "Load more"))) == 8
    more = next(one for one in app.button if one.key and one.key.startswith("more-"))
    rerun(more.click())
    assert {hit.slide_id for hit in archive.history.get(search_id).result.hits} == {AWKWARD_NAME}
    click(app, "Back to all patients")
    assert archive.history.get(search_id).options == RegionOptions(8)


def test_the_search_page_is_as_it_was_left(archive):
    app = visit(archive, "search", by="box", slide="a-trichrome")
    labelled(app.multiselect, "Only this diagnosis").select(AWKWARD_LABEL)
    rerun(app.file_uploader[0].upload("a.geojson", to_geojson([Annotation("T", PLACE)]).encode()))
    click(app, "Search this box")
    first = archive.history.get(last_id(archive))
    app.switch_page(str(page_path("search"))).query_params.clear()
    click(rerun(app), "Search this box")
    again = archive.history.get(last_id(archive))
    assert archive.history.count() == 2
    assert (again.source, again.options) == (first.source, first.options)
    assert again.options.only.where == (("label", (AWKWARD_LABEL,)),)


def test_weak_hits_wait_to_be_asked_for_and_every_export_marks_them(archive, monkeypatch):
    hit = Hit(AWKWARD_NAME, PLACE, 0.2, weak=True, by_label=True)
    search_id = made_up(archive, hit)
    app = visit(archive, "results", search=search_id)
    first = next(part.value for part in app.html if 'class="ss-notice' in part.value)
    assert "Nothing in the archive is much like this." in first
    assert ranks_shown(app) == []
    rerun(labelled(app.toggle, "Show the nearest anyway").set_value(True))
    assert ranks_shown(app) == [1]
    assert "Ranked with its label" in words(app)

    table, outlines = downloads_of(archive, search_id)
    (row,) = rows_of(table)
    assert (row["weak"], row["by_label"]) == ("True", "True")
    assert row["id"].lstrip("'") == hit.id
    bundle = zipfile.ZipFile(io.BytesIO(outlines.content()))
    (shape,) = json.loads(bundle.read(bundle.namelist()[0]))["features"]
    assert shape["properties"]["measurements"]["Weak"] == 1
    monkeypatch.setattr("engine.exports.service.figure_png", lambda panels: panels[1].lines)
    assert "weak, 0.20" in figure_of(archive, search_id)[2]


def test_diagnoses_that_a_label_chose_are_not_counted(archive):
    search_id = made_up(archive, Hit(AWKWARD_NAME, PLACE, 0.9, by_label=True))
    text = words(visit(archive, "results", search=search_id))
    assert ("are not counted" in text, "Similar cases, by diagnosis" in text) == (True, False)


def test_patients_hits_fill_each_row():
    cut = in_full_rows([["a"], [*"bcdef"], ["g"], [*"hijk"]], 3)
    assert ["".join(part) for part in cut] == ["a", "bc", "def", "g", "hi", "jk"]


def test_hits_stand_by_patient_with_a_scale_bar_only_where_the_scale_is_known(archive):
    archive._store.catalog.edit({AWKWARD_NAME: lambda slide: replace(slide, mpp=None)})
    hits = [Hit(name, PLACE, 0.9) for name in ("a", AWKWARD_NAME, "a-trichrome")]
    app = visit(archive, "results", search=made_up(archive, *hits))
    assert ranks_shown(app) == [1, 3, 2]
    cards = [part.value for part in app.html if "/crop?" in part.value]
    bars = [re.findall(r'width: ([\d.]+)%"><b>(.*?)<', card) for card in cards]
    assert bars == [[("20.83", "200 µm")], [("20.83", "200 µm")], []]
    assert ["5×" in card for card in cards] == [True, True, False]
