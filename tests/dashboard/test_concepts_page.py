"""Teaching, finding and measuring on the Concepts page."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from engine import SlideScoutError
from engine.dashboard import job_status
from engine.dashboard.concepts.keeping import concept_downloads
from engine.dashboard.concepts.overlay import tinted_thumbnail
from engine.dashboard.concepts.shares import shares_chart
from engine.dashboard.strokes import area_within
from engine.geometry import Region
from engine.records.concepts import Group, PatientShare
from engine.records.regions import RegionOptions, SlideRegion
from tests.dashboard.test_results import downloads_of, last_id, rows_of
from tests.support.dashboard_archives import (
    AWKWARD_LABEL,
    AWKWARD_NAME,
    SIZE,
    click,
    labelled,
    rerun,
    visit,
    words,
)
from tests.support.strokes import draw, line

NAME = "<b>Glands</b> **&** co"
LEFT, RIGHT = (SlideRegion("a", Region(x, 540, 120, 120)) for x in (520, 880))


def marked(archive, name=NAME):
    examples = archive.concepts.get(name).examples
    return [(one.place, one.verdict) for one in examples if one.source != "archive"]


def scene(app):
    return json.loads(app.get("bidi_component")[0].proto.json)


def taught(archive, **address):
    archive.concepts.teach(NAME, [LEFT], [RIGHT])
    return visit(archive, "concepts", concept=NAME, **address)


def test_strokes_make_a_concept_and_the_overlay_follows(archive):
    app = visit(archive, "concepts", concept=NAME, new="1", slide="a")
    draw(app, line("brush", 50, (880, 540), ink=1))
    assert "needs an example" in words(app)
    assert (archive.concepts.all(), scene(app)["layer"]) == ([], None)

    # The refusal of the first, which is off the slide, does not hold up the second.
    draw(app, line("brush", 9, (-99, -99)), line("brush", 50, (500, 540), (560, 540)))
    ((place, verdict),) = marked(archive)
    assert (verdict, area_within(place).bounds) == (
        "like",
        pytest.approx((450, 490, 610, 590), abs=1),
    )
    assert "off the slide" in words(app)
    assert "1 patient, too few to tell" in words(app)
    first = scene(app)["layer"]
    assert first["legend"] == f"{NAME}, roughly"

    draw(app, line("brush", 50, (880, 540), ink=1))
    assert [verdict for _, verdict in marked(archive)] == ["like", "unlike"]
    assert scene(app)["layer"]["url"] != first["url"]
    draw(app, line("eraser", 5, (880, 540)))
    assert marked(archive) == [(place, "like")]
    draw(app, {"tool": "undo"})
    assert len(marked(archive)) == 2
    draw(app, {"tool": "undo"})
    assert scene(app)["layer"] == first

    draw(app, {"tool": "sharpen", "box": {"x": 560, "y": 540, "width": 200, "height": 200}})
    sharp = scene(app)["layer"]
    assert (sharp["legend"], sharp["region"]["x"]) == (NAME, pytest.approx(560, abs=32))


def test_the_viewer_undoes_no_change_that_was_made_elsewhere(archive):
    app = taught(archive)
    draw(app, line("brush", 40, (700, 400)))
    archive.concepts.teach(NAME, [SlideRegion(AWKWARD_NAME, LEFT.region)])
    before = marked(archive)
    draw(app, {"tool": "undo"})
    assert (marked(archive), scene(app)["pen"]["can_undo"]) == (before, False)


def test_questions_are_answered_skipped_and_taken_back(archive):
    app, asked = taught(archive, view="questions"), []
    for answer in ("Yes", "Skip", "No"):
        shown = scene(app)
        asked.append(SlideRegion(shown["slide"]["name"], Region(**shown["outlines"][0]["region"])))
        click(app, answer)
    assert len(set(asked)) == 3
    assert marked(archive)[2:] == [(asked[0], "like"), (asked[2], "unlike")]
    click(app, "Back")
    assert marked(archive)[2:] == [(asked[0], "like")]
    assert Region(**scene(app)["outlines"][0]["region"]) == asked[2].region


def test_an_example_is_removed_and_brought_back(archive):
    app = click(taught(archive, view="examples"), "Remove")
    assert marked(archive) == [(RIGHT, "unlike")]
    assert "no example yet" in words(visit(archive, "concepts", concept=NAME, view="measure"))
    click(app, "Undo the last change")
    assert set(marked(archive)) == {(LEFT, "like"), (RIGHT, "unlike")}


def test_a_search_becomes_a_concept_whose_hits_teach_it(archive):
    search_id = archive.history.search("Query", LEFT, RegionOptions(3, unlike=(RIGHT,)))
    archive.history.teach(search_id, NAME, new=True)
    assert set(marked(archive)) == {(LEFT, "like"), (RIGHT, "unlike")}
    with pytest.raises(SlideScoutError, match="already a concept"):
        archive.concepts.new_name(NAME.upper())

    click(visit(archive, "concepts", concept=NAME, view="examples"), "Find")
    found = archive.history.get(search_id := last_id(archive))
    assert found.result.hits == archive.concepts.find(NAME, found.options).hits
    table = rows_of(downloads_of(archive, search_id)[0])
    assert [row["id"] for row in table] == [hit.id for hit in found.result.hits]
    app = click(visit(archive, "results", search=search_id), "Less like hit 1")
    assert marked(archive)[-1] == (found.result.hits[0].place, "unlike")

    archive.concepts.remove(NAME)
    click(app, "More like hit 1")
    assert ("has no concept" in words(app), archive.concepts.all()) == (True, [])


def test_what_is_measured_is_shown_exported_and_then_out_of_date(archive, monkeypatch):
    monkeypatch.setattr(job_status, "start", lambda _, title, task, *args: task(*args))
    app = click(taught(archive, view="measure"), "Quick estimate")
    assert (words(app).count("about "), archive.concepts.results.by_slide(NAME)) == (2, [])
    app = rerun(click(app, "Measure 3 slides"))
    found = archive.concepts.results.by_slide(NAME)
    assert "about " not in words(app)
    assert [one.slide_id for one in found if one.unfamiliar] == ["a-trichrome"]
    assert (words(app).count("Unfamiliar"), words(app).count("mm²")) == (1, 2)
    strange = visit(archive, "concepts", concept=NAME, slide="a-trichrome")
    assert ("gets no figure" in words(strange), len(strange.metric)) == (True, 0)
    assert labelled(app.button, "All slides are measured").disabled
    ranked = sorted(found, key=lambda one: (one.unfamiliar, -one.share))
    places = [words(app).index(f"  {one.slide_id}  ") for one in ranked]
    assert places == sorted(places)

    concept = archive.concepts.amend(NAME, colour="navy")
    files = {one.label: io.BytesIO(one.content()) for one in concept_downloads(archive, concept)}
    shares = pd.read_parquet(files["By slide (Parquet)"]).share
    np.testing.assert_array_equal(shares, [found[0].share, np.nan, found[2].share])
    assert [*pd.read_csv(files["By patient (CSV)"]).patient] == ["p1", "p2"]
    outlines = json.loads(zipfile.ZipFile(files["Outlines for QuPath (GeoJSON)"]).read("a.geojson"))
    assert outlines["features"][0]["properties"]["classification"]["color"] == [48, 63, 159]

    # The picture is what the figures count.
    overlay = archive.concepts.results.overlay(NAME, "a")
    mm2 = overlay.counted.mean() * overlay.box[2] * overlay.box[3] * 0.002**2
    assert mm2 == pytest.approx(found[0].area_mm2, rel=0.1)
    tinted = np.array(tinted_thumbnail(archive, NAME, "a", SIZE[0] // 10), float)
    assert tinted[50:58, 48:56, 0].mean() < 0.8 * tinted[50:58, 84:92, 0].mean()

    app = visit(archive, "concepts", concept=NAME, slide="a")
    assert (app.metric[0].value, scene(app)["pen"]["tool"]) == (f"{found[0].share:.0%}", "move")
    rerun(app.slider[0].set_value(0.7))
    assert archive.concepts.get(NAME).threshold == 0.5
    click(app, "Keep this threshold")
    assert (archive.concepts.get(NAME).threshold, len(app.metric)) == (0.7, 0)
    stale = words(visit(archive, "concepts", concept=NAME, view="measure"))
    assert (stale.count("Out of date"), "mm²" in stale) == (3, False)


def test_the_chart_has_each_patient_and_no_interval_for_one():
    def patient(name, share):
        return PatientShare(name, share, None, 1, None, 1, f"slide of {name}")

    groups = [
        Group(AWKWARD_LABEL, (patient("p", 0.2), patient("q", 0.2)), 0.2, (0.1, 0.3)),
        Group(None, (patient("r", 0.0004),), 0.0004, None),
    ]
    bands, *_, points = shares_chart(groups, "No site", "#000").layer
    assert [*bands.data.name] == [
        f"{AWKWARD_LABEL}: 20% (10% to 30%), 2 patients",
        "No site: under 0.1%, 1 patient",
    ]
    assert [*points.data.slide] == ["slide of p", "slide of q", "slide of r"]
    assert ([*points.data["at"].astype(int)], points.data["at"].nunique()) == ([0, 0, 1], 3)


def test_the_address_of_a_concept_that_has_gone_says_so(archive):
    assert "no concept called gone" in words(visit(archive, "concepts", concept="gone"))


def test_features_with_no_places_cannot_be_taught_on(feature_archive):
    assert "cannot be taught on" in words(visit(feature_archive, "concepts"))
