"""What past results say once the archive has changed under them."""

import csv
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest

from engine import Hit, SearchResult, SlideScoutError
from engine.archive import Archive
from engine.cli import main
from engine.dashboard.results import exports
from engine.dashboard.results.case_exports import case_downloads
from engine.dashboard.results.grouping import sort_hits
from engine.exchange.annotations import Annotation, to_geojson
from engine.geometry import iou
from engine.records.cases import CaseOptions
from engine.records.regions import RegionOptions, SlideFilter, SlideRegion
from engine.records.searches import RegionSearch
from engine.records.slides import SlideLabels
from engine.store.history import SearchTable
from tests.support.dashboard_archives import (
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


def last_id(archive):
    return archive.history.latest(1)[0].search_id


def search_with_a(archive, slides_folder):
    picture = query_png(slides_folder / "a.tif")
    rerun(visit(archive, "search").file_uploader(key="query_upload").upload("q.png", picture))
    return last_id(archive)


def empty_search(title="Query", notes=(), **filters):
    options = RegionOptions(only=SlideFilter(**filters))
    return RegionSearch(title, options, SearchResult((), 0, notes), (50, 50))


def downloads_of(archive, search_id):
    search = archive.history.get(search_id)
    offers = exports.region_downloads(archive, search_id, search, sort_hits(archive, search))
    return [offer for offer in offers if not callable(offer)]


def figure_of(archive, search_id):
    search, image = archive.history.get(search_id), archive.history.query_image(search_id)
    return archive.exports.file(archive.exports.of_search(search, image), "png")


def rows_of(download):
    return list(csv.DictReader(io.StringIO(download.content().decode("utf-8-sig"))))


@pytest.fixture
def drive(archive, slides_folder, tmp_path):
    """The archive's slides in a folder of this test's own, from which they may go missing."""
    folder = shutil.copytree(slides_folder, tmp_path / "drive")

    def moved(slide):
        return replace(slide, path=slide.path.replace(str(slides_folder), str(folder)))

    archive._store.catalog.edit({slide.slide_id: moved for slide in archive.slides()})
    return folder


def test_a_patient_who_was_left_out_stays_out(archive):
    archive.edit("a-trichrome", SlideLabels(patient="p3"))
    app = visit(archive, "search", by="box", slide="a")
    labelled(app.multiselect, "Leave out these patients").select("p2")
    rerun(app.file_uploader[0].upload("a.geojson", to_geojson([Annotation("T", PLACE)]).encode()))
    click(app, "Search this box")
    assert {hit.slide_id for hit in archive.history.get(last_id(archive)).result.hits} == {
        "a-trichrome"
    }

    click(visit(archive, "results", search=last_id(archive)), "Search from here")
    assert archive.history.get(last_id(archive)).result.hits == ()
    assert "without p2, p1, p3" in words(visit(archive, "results", search=last_id(archive)))


def test_the_command_leaves_out_each_patient_named(archive, slides_folder, tmp_path, capsys):
    (tmp_path / "q.png").write_bytes(query_png(slides_folder / "a.tif"))
    flags = ["--exclude-patient", "P1", "--exclude-patient", "p2", "--mpp", "2,0"]
    main(["search", str(tmp_path / "q.png"), "--archive", str(archive.path), *flags])
    assert "No hits." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("search", "named"),
    [
        (empty_search(exclude_patient="P1"), ["a", "a-trichrome"]),
        (empty_search(exclude_patient=("p2", "p9")), [AWKWARD_NAME]),
        (empty_search(where=(("patient", ("p2",)),)), [AWKWARD_NAME]),
        (empty_search(in_slide="a"), ["a"]),
        (empty_search("P2_biopsy.png"), [AWKWARD_NAME]),
        (empty_search(notes=(f"{AWKWARD_NAME} could not be checked",)), [AWKWARD_NAME]),
        (empty_search("p12 and p21.png"), []),
    ],
)
def test_a_search_goes_with_any_slide_that_it_names(archive, search, named):
    keep(archive, search)
    archive.remove([slide.slide_id for slide in archive.slides() if slide.slide_id not in named])
    assert archive.history.count() == 1
    archive.remove(named[-1:])
    assert archive.history.count() == (0 if named else 1)


def test_a_search_is_not_kept_if_a_slide_was_removed_meanwhile(feature_archive, monkeypatch):
    add, searched = SearchTable.add, feature_archive._store.catalog.snapshot()

    def remove_then_add(*arguments):
        Archive.open(feature_archive.path).remove("s01")
        add(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SlideScoutError, match="meanwhile"):
        patch.setattr(SearchTable, "add", remove_then_add)
        feature_archive.history.search_cases("s01", CaseOptions())
    with pytest.raises(SlideScoutError, match="meanwhile"):
        keep(feature_archive, empty_search(exclude_patient="p1"), before=searched)
    replaced = replace(
        searched, slides={"s02": replace(searched.slides["s02"], content_id="another scan")}
    )
    with pytest.raises(SlideScoutError, match="meanwhile"):
        keep(
            feature_archive,
            replace(empty_search(), source=SlideRegion("s02", PLACE)),
            before=replaced,
        )
    assert feature_archive.history.count() == 0


def test_the_oldest_of_many_searches_can_be_opened(archive):
    table = SearchTable(archive._store.database)
    oldest = keep(archive, empty_search("Oldest"), None)
    with archive._store.database.write() as connection:
        connection.execute(
            "INSERT INTO searches SELECT s.* REPLACE (n::VARCHAR AS search_id, 'Later' AS title, "
            "searched_at + n AS searched_at) FROM searches s, range(1, 100) r(n)"
        )
    app = visit(archive, "results")
    assert (table.count(), words(app).count("Later")) == (100, 24)
    app.session_state["searches-page"] = 5
    assert (words(rerun(app)).count("Later"), words(app).count("Oldest")) == (3, 1)
    assert labelled(app.button, "Open past search 100").key == oldest


def test_a_likely_slide_that_cannot_be_read_is_told_of_first(archive, slides_folder, drive):
    (drive / "a.tif").rename(drive / "away")
    search_id = search_with_a(archive, slides_folder)
    app = visit(archive, "results", search=search_id)
    first = next(part.value for part in app.html if 'class="ss-notice' in part.value)
    assert "likely from a, whose file cannot be read" in first
    assert "Mount its drive" in first
    assert "not found" not in words(app)
    assert "Similar tissue in other patients" in words(app)
    assert not any("/crop?slide=a&" in part.value for part in app.html)
    assert not labelled(app.button, "Search from here").disabled, "its stored vectors serve"
    text = words(click(app, "Other stains"))
    assert "a cannot be read" in text
    assert "same patient," not in text

    table, _ = downloads_of(archive, search_id)
    assert [row["unchecked"] for row in rows_of(table)[:2]] == ["True", "False"]
    assert figure_of(archive, search_id).startswith(b"\x89PNG")
    (drive / "away").rename(drive / "a.tif")
    assert "Search again to compare" in words(visit(archive, "results", search=search_id))


def test_other_stains_names_the_section_that_cannot_be_read(archive, slides_folder, drive):
    search_id = search_with_a(archive, slides_folder)
    (drive / "a-trichrome.tif").rename(drive / "away")
    text = words(click(visit(archive, "results", search=search_id), "Other stains"))
    assert "a-trichrome cannot be read" in text
    assert "Give its sections" not in text
    (drive / "away").rename(drive / "a-trichrome.tif")
    app = click(visit(archive, "results", search=search_id), "Other stains")
    assert any('<h3 title="a-trichrome"' in part.value for part in app.html)


def test_matching_patches_of_a_missing_slide_are_shown_by_place(archive, drive):
    search_id = archive.history.search_cases("a", CaseOptions())
    (drive / "a.tif").unlink()
    app = click(visit(archive, "results", search=search_id), "Open filtered case 1")
    assert "a cannot be read" in words(click(app, "Matching patches"))
    assert not any("/crop?slide=a&" in part.value for part in app.html)


def test_past_cases_show_corrected_labels(feature_archive):
    search_id = feature_archive.history.search_cases("s25", CaseOptions())
    first = feature_archive.history.get(search_id).filtered.hits[0]
    feature_archive.edit(first.slide_id, SlideLabels(label="corrected", patient="another"))
    assert "corrected" in words(visit(feature_archive, "results", search=search_id))
    search = feature_archive.history.get(search_id)
    row = rows_of(case_downloads(feature_archive, search)[0])[0]
    assert (row["label"], row["patient"]) == ("corrected", "another")
    stored = SearchTable(feature_archive._store.database).get(search_id).content
    assert f'"{first.patient}"' not in stored


@pytest.mark.parametrize(("mark", "other"), [("unusual", "unsure"), ("unsure", "unusual")])
def test_the_page_and_each_export_carry_the_marks(feature_archive, monkeypatch, mark, other):
    search = feature_archive.history.get(feature_archive.history.search_cases("s25", CaseOptions()))
    marks = {mark: True, other: False}
    hit = replace(search.filtered.hits[0], slide_id="s24", label=None, **marks)
    search = replace(search, filtered=replace(search.filtered, hits=(hit,), **marks))
    text = words(visit(feature_archive, "results", search=keep(feature_archive, search, None)))
    assert f"{mark.capitalize()}:" in text
    assert f"{other.capitalize()}:" not in text
    assert f"1 · {mark}" in text
    table, figure = case_downloads(feature_archive, search)
    assert {(row[f"query_{mark}"], row[f"query_{other}"]) for row in rows_of(table)} == {
        ("True", "False")
    }
    monkeypatch.setattr(exports, "figure_png", lambda panels: [one.lines[-1] for one in panels])
    assert [line.split()[0] for line in figure.content()] == [mark, mark]
    assert (rows_of(table)[0][mark], rows_of(table)[0][other]) == ("True", "False")


def test_the_exported_zip_of_outlines_can_be_dropped_back_in(archive, slides_folder):
    search_id = search_with_a(archive, slides_folder)
    answer = sort_hits(archive, archive.history.get(search_id))
    outlines = downloads_of(archive, search_id)[1]
    app = visit(archive, "search", by="box", slide=AWKWARD_NAME)
    rerun(app.file_uploader[0].upload(outlines.file_name, outlines.content()))
    click(app, "Search this box")
    source = archive.history.get(last_id(archive)).source
    assert source.slide_id == AWKWARD_NAME
    assert iou(source.region, answer.others.hits[0].hit.region) > 0.99


def test_a_hit_for_one_panel_speaks_only_for_that_panel(archive):
    hit = Hit("a", PLACE, 0.9, True, part=(480, 0, 480, 360))
    search = RegionSearch("Figure", RegionOptions(), SearchResult((hit,), 0), (960, 360))
    search_id = keep(archive, search, np.zeros((360, 960, 3), np.uint8))
    text = words(visit(archive, "results", search=search_id))
    assert "Same tissue: part of this picture is from a." in text
    assert "5× · 30°" in text


@pytest.mark.parametrize(
    ("kind", "said"), [("archive", "was not found"), ("feature_archive", "cannot tell")]
)
def test_only_a_search_with_keypoints_rules_out_the_same_tissue(request, kind, said):
    archive = request.getfixturevalue(kind)
    hit = Hit(archive.slides()[0].slide_id, PLACE, 0.8, False)
    result = SearchResult((hit,), 0, embedding_set=archive.embedding_sets()[0])
    search_id = keep(archive, RegionSearch("Query", RegionOptions(), result, (50, 50)))
    assert said in words(visit(archive, "results", search=search_id))
