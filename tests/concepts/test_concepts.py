"""Teaching, finding, measuring and keeping concepts, on slides whose outlines are known."""

import csv
import json
import shutil

import numpy as np
import pyarrow.parquet
import pytest
import shapely
from PIL import Image

from engine import Archive, Region, SlideLabels, SlideScoutError
from engine.demo.pyramids import write_pyramid
from engine.demo.tissue import draw_tissue
from engine.records.regions import RegionOptions, SlideFilter
from tests.support.archives import run_json
from tests.support.mosaics import (
    LAYOUTS,
    MPP,
    RING,
    TISSUE,
    areas_of,
    mask_of,
    mosaic,
    mosaic_archive,
    write_classes,
)

BOTH = ["Lymphoid", "Glands"]
LYMPHOID, STROMA = "a@120,200,120,240", "a@280,200,120,240"


def true_share(slide_id, name):
    return areas_of(slide_id).get(name, shapely.Polygon()).area / TISSUE.area


def shares(archive, name):
    return {one.slide_id: one.share for one in archive.concepts.results.by_slide(name)}


def covered(hit, name):
    box = shapely.Polygon(hit.region.corners) & TISSUE
    return (box & areas_of(hit.slide_id).get(name, shapely.Polygon())).area / box.area


def test_shares_areas_and_foci_are_those_drawn_and_glass_is_not_counted(measured):
    found = {(m.slide_id, m.concept): m for m in measured.concepts.results.by_slide(BOTH)}
    assert len(found) == 2 * len(LAYOUTS)
    for (slide_id, name), one in found.items():
        assert one.share == pytest.approx(true_share(slide_id, name), abs=0.05)
        assert one.tissue_mm2 == pytest.approx(TISSUE.area * MPP**2 / 1e6, rel=0.03)
        assert one.area_mm2 == pytest.approx(one.share * one.tissue_mm2, abs=1e-5)
        assert one.version == measured.concepts.get(name).version and one.trusted
    assert [found[one, "Lymphoid"].foci for one in ("none", "ring", "two")] == [0, 1, 2]
    largest = found["two", "Lymphoid"].largest_focus_mm2
    assert largest == pytest.approx(180**2 * MPP**2 / 1e6, rel=0.15)


def test_concepts_compete_even_when_they_are_the_same(archive):
    for name in ("one", "other"):
        archive.concepts.teach(name, LYMPHOID, STROMA)
    archive.concepts.measure("one")
    alone = shares(archive, "one")["ring"]
    archive.concepts.measure(["one", "other"])
    assert shares(archive, "one")["ring"] + shares(archive, "other")["ring"] == alone > 0.25


def test_the_command_writes_lines_tables_and_outlines_with_holes(archive, capsys, tmp_path):
    command = "concept", "measure", *BOTH, "--archive", archive.path
    status, lines, _ = run_json(
        capsys, *command, "--outlines", tmp_path / "out", "--export", tmp_path / "a.csv"
    )
    assert status == 0 and {"slide_id", "concept", "area_mm2", "share", "foci"} <= set(lines[0])
    features = json.loads((tmp_path / "out/ring.geojson").read_text())["features"]
    (ring,) = [f for f in features if f["properties"]["classification"]["name"] == "Lymphoid"]
    outline = shapely.geometry.shape(ring["geometry"])
    assert (outline & RING).area / (outline | RING).area > 0.85
    assert not outline.contains(shapely.Point(216, 216))
    assert ring["properties"]["classification"]["color"] == [*archive.concepts.get(BOTH[0]).colour]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["share"]) for row in rows] == pytest.approx([x["share"] for x in lines])

    run_json(capsys, *command, "--by-patient", "--export", tmp_path / "a.parquet")
    rows = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist()
    (row,) = [one for one in rows if (one["patient"], one["concept"]) == ("P-ring", "Lymphoid")]
    own = shares(archive, "Lymphoid")
    assert (row["slides"], row["foci"], row["label"]) == (2, 3, "inflamed")
    assert row["share"] == pytest.approx((own["ring"] + own["two"]) / 2, abs=0.005)


def test_groups_are_of_patients_with_an_interval(measured):
    inflamed, quiet = measured.concepts.results.groups("Lymphoid", "label")
    assert (inflamed.value, len(inflamed.patients), quiet.interval) == ("inflamed", 4, None)
    assert quiet.mean < inflamed.interval[0] < inflamed.mean < inflamed.interval[1]


def test_only_what_is_new_or_out_of_date_is_measured_and_a_stop_loses_nothing(archive, tmp_path):
    concepts, before = archive.concepts, shares(archive, "Lymphoid")
    assert concepts.measure(BOTH).measured == 0
    concepts.teach("Lymphoid", "two@400,280,100,100")
    assert all(one.out_of_date for one in concepts.results.by_slide(BOTH))
    concepts.undo("Lymphoid")
    assert concepts.measure(BOTH).measured == 0 and shares(archive, "Lymphoid") == before
    next(archive.path.glob("vectors/*/concept-*.npz")).unlink()
    assert (concepts.due(BOTH), concepts.measure(BOTH).measured, concepts.due(BOTH)) == (1, 1, 0)

    def stop(progress):
        if progress.message == "Measuring none":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        concepts.measure("Stroma", on_progress=stop)
    assert concepts.measure("Stroma").measured == 3


def test_a_killed_run_leaves_no_outline_under_the_figures_of_another(archive, monkeypatch):
    def kill(progress):
        if progress.message == "Measuring b":
            raise KeyboardInterrupt

    monkeypatch.setattr("engine.store.measurements.MeasurementTable.add", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        archive.concepts.measure("Lymphoid", on_progress=kill)
    found = Archive.open(archive.path).concepts.results.by_slide("Lymphoid")
    assert [one.slide_id for one in found if one.out_of_date] == ["a"]


def test_a_version_follows_which_examples_share_a_patient_and_no_name(archive):
    versions = [archive.concepts.get("Lymphoid").version]
    for patient in ("Another", "P-b"):
        archive.edit("c", SlideLabels(patient=patient))
        versions.append(archive.concepts.get("Lymphoid").version)
    assert versions[0] == versions[1] != versions[2]


def test_a_slide_of_unknown_scale_has_a_share_and_no_area(archive, tmp_path):
    bare = Image.fromarray(mosaic("ring")[::-1]).resize((2240, 1728))
    bare.save(tmp_path / "bare.png", compress_level=0)
    archive.index(tmp_path / "bare.png")
    report = archive.concepts.measure(BOTH)
    (bare,) = [m for m in report.measurements if (m.slide_id, m.concept) == ("bare", "Lymphoid")]
    assert report.measured == 1
    assert (bare.area_mm2, bare.tissue_mm2, bare.largest_focus_mm2) == (None, None, None)
    assert bare.share == pytest.approx(true_share("ring", "Lymphoid"), abs=0.08)
    archive.edit("bare", SlideLabels(mpp=0.5))
    stale = {m.slide_id for m in archive.concepts.results.by_slide(BOTH) if m.out_of_date}
    assert stale == {"bare"}


def test_a_slide_unlike_all_examples_gets_no_figure_but_in_json(archive, capsys, tmp_path):
    stripes = (np.indices((432, 560)).sum(axis=0) // 12 % 2)[..., None]
    pixels = np.where(stripes, (150, 90, 40), (235, 225, 200)).astype(np.uint8)
    write_pyramid(tmp_path / "odd.tif", pixels, MPP)
    archive.index(tmp_path / "odd.tif")
    report = archive.concepts.measure(BOTH)
    assert {one.slide_id for one in report.measurements if one.unfamiliar} == {"odd"}
    assert any(note.startswith("Unfamiliar") and "odd" in note for note in report.notes)
    rows = archive.concepts.results.table(report.measurements)
    assert {row["slide_id"] for row in rows if row["share"] is None} == {"odd"}
    hits = archive.search(STROMA, where={"glands_share": ">=0"})
    assert "no figure for glands_share, and were not searched: 1." in " ".join(hits.notes)
    assert None not in [group.value for group in archive.concepts.results.groups(BOTH[0], "label")]

    command = "concept", "measure", *BOTH, "--archive", archive.path
    lines = [one for one in run_json(capsys, *command)[1] if one["slide_id"] == "odd"]
    guesses = [row["guessed_share"] for row in rows if row["slide_id"] == "odd"]
    assert [(one["unfamiliar"], one["share"]) for one in lines] == [(True, x) for x in guesses]
    totals = run_json(capsys, *command, "--by-patient")[1]
    assert {one["patient"] for one in totals if one["share"] is None} == {"odd"}


def test_counter_examples_are_drawn_and_a_slide_whose_file_is_gone_fails_alone(archive, tmp_path):
    write_pyramid(path := tmp_path / "gone.tif", mosaic("two")[:, ::-1], MPP)
    archive.index(path)
    drawn = archive.concepts.teach("lone", LYMPHOID)
    assert drawn.drawn > 5 and "drawn from the archive" in drawn.notes[0]
    assert "gone" in {one.place.slide_id for one in drawn.examples}
    path.unlink()
    assert [one.path for one in archive.concepts.measure("lone").failures] == [str(path)]
    found = shares(archive, "lone")
    # One box finds the middle of a band, and leaves its edges.
    assert 0.6 < found["ring"] / true_share("ring", "Lymphoid") < 1.2
    assert found["none"] < 0.05 and len(found) == len(LAYOUTS)


def test_an_estimate_and_an_overlay_need_no_pixels(archive, monkeypatch):
    monkeypatch.setattr("engine.concepts.pixel_features.PixelFeatures._features", None)
    found = archive.concepts.estimate("Lymphoid").measurements
    assert all(one.estimate for one in found)
    assert [one.share for one in found] == pytest.approx(
        [true_share(one.slide_id, "Lymphoid") for one in found], abs=0.12
    )
    assert archive.concepts.results.overlay("Stroma", "ring").estimate


@pytest.mark.parametrize("name, view", [("Lymphoid", None), ("Stroma", Region(280, 216, 560, 432))])
def test_a_fine_overlay_lies_on_its_tissue(archive, name, view):
    overlay = archive.concepts.results.overlay(name, "ring", view)
    left, top, width, height = overlay.box
    ys, xs = np.indices(overlay.scores.shape) + 0.5
    xs, ys = left + xs * width / xs.shape[1], top + ys * height / ys.shape[0]
    true, found = shapely.contains_xy(areas_of("ring")[name], xs, ys), overlay.scores > 0.5
    assert (true & found).sum() / (true | found).sum() > 0.8 and not overlay.estimate
    assert np.isnan(overlay.scores[:8]).all()


def test_find_gives_the_concepts_regions_under_the_filters(measured):
    only = SlideFilter(exclude_patient=("P-a", "P-b"))
    hits = measured.concepts.find("Lymphoid", RegionOptions(3, only=only, per_patient=1)).hits
    assert {hit.slide_id for hit in hits[:2]} <= {"c", "ring", "two"}
    assert covered(hits[0], "Lymphoid") > 0.6 and not hits[0].weak
    assert (hits[2].slide_id, hits[2].weak) == ("none", True)


def test_measurements_are_columns_for_filters_while_they_stand(archive, capsys):
    def slides(*conditions):
        words = [word for one in conditions for word in ("--where", one)]
        status, lines, errors = run_json(
            capsys, "search", STROMA, *words, "--archive", archive.path
        )
        return {hit["slide_id"] for hit in lines[0]["hits"]} if status == 0 else errors

    assert slides("Lymphoid share<5%") == {"none"}
    assert slides("lymphoid_share>=0.05", "lymphoid_share<0.9", "glands_share<.05") == {
        "ring",
        "two",
    }
    assert slides("lymphoid_foci>1") == {"two"}
    assert "Compare it" in slides("lymphoid_foci=2")
    for slide_id, age, ki67 in (("b", "9", ">20%"), ("c", "61", "30%")):
        archive.edit(slide_id, SlideLabels(columns={"age": age, "ki67": ki67}))
    assert (slides("age>10"), slides("ki67=>20%"), slides("ki67>25%")) == ({"c"}, {"b"}, {"c"})
    archive.concepts.teach("Lymphoid", "two@400,280,100,100")
    assert "Measure it first" in slides("lymphoid_share<5%")
    archive.concepts.amend("Stroma", rename="Glands-")
    assert "could be of 'Glands' or 'Glands-'" in slides("glands_share<5%")
    rows = archive.concepts.results.table(archive.concepts.results.by_slide("Lymphoid"))
    assert {row["share"] for row in rows} == {None}


def test_the_least_sure_regions_are_spread_over_patients_and_not_marked_yet(archive):
    archive.concepts.teach("new", LYMPHOID, STROMA)
    first = archive.concepts.least_sure("new", 4)
    assert len({archive.slide(hit.slide_id).patient for hit in first}) >= 3
    archive.concepts.teach("new", unlike=[hit.place for hit in first])
    assert not {hit.id for hit in first} & {h.id for h in archive.concepts.least_sure("new", 4)}


def test_accuracy_is_told_only_from_enough_patients_and_can_be_poor(archive):
    known = archive.concepts.accuracy("Lymphoid")
    assert known.patients == 3 and min(known.found, known.refused) > 0.85
    archive.concepts.teach("few", ["ring@110,200,60,200", "two@400,280,150,150", LYMPHOID], STROMA)
    assert "2 patients, too few to tell" in archive.concepts.accuracy("few").text
    like = [LYMPHOID, "b@280,215,400,90", "c@150,300,160,120"]
    unlike = [STROMA, "a@440,200,120,240", "b@280,100,400,90", "c@410,130,160,120"]
    archive.concepts.teach("nonsense", like, unlike)
    assert archive.concepts.accuracy("nonsense").found < 0.3


def test_examples_are_removed_and_changes_undone_in_turn(archive, tmp_path):
    concepts = archive.concepts
    first = concepts.teach("new", LYMPHOID, STROMA)
    # From now on, other counter-examples are drawn.
    write_pyramid(tmp_path / "later.tif", mosaic("two")[:, ::-1], MPP)
    archive.index(tmp_path / "later.tif")
    second = concepts.teach("NEW", unlike=LYMPHOID, like="b@280,100,400,90")
    assert (second.name, second.count("like"), second.count("unlike")) == ("new", 1, 2)
    crossed = [one.example_id for one in second.examples if one.source != "archive"][:1]
    assert concepts.forget("new", crossed).count("unlike") == 1
    assert [concepts.undo("new").version for _ in range(2)] == [second.version, first.version]


def test_a_picture_of_an_archived_slide_becomes_its_region_and_another_is_kept(archive):
    inside = archive.concepts.teach("in", [mosaic("a")[60:360, 50:190]])
    assert [one.place.slide_id for one in inside.examples if one.verdict == "like"] == ["a"]
    figure = np.full((340, 700, 3), 255, np.uint8)
    figure[20:320, 20:340], figure[20:320, 360:680] = (mosaic(n)[60:360, 60:380] for n in "bc")
    panels = archive.concepts.teach("panels", [figure]).examples
    assert sorted(one.place.slide_id for one in panels if one.verdict == "like") == ["b", "c"]
    outside = draw_tissue("follicular hyperplasia", (900, 900), seed=5)[350:550, 350:550]
    concept = archive.concepts.teach("out", [outside], mpp=2)
    (example,) = [one for one in concept.examples if one.verdict == "like"]
    assert np.abs(archive.concepts.picture(example).astype(int) - outside).mean() < 8
    assert covered(archive.concepts.find("out").hits[0], "Lymphoid") > 0.5


def test_removing_a_slide_takes_its_examples_and_dates_the_measurements(archive):
    archive.remove("a")
    places = {one.place.slide_id for one in archive.concepts.get("Lymphoid").examples}
    left = archive.concepts.results.by_slide("Lymphoid")
    assert places == {"b", "c"} and len(left) == 5 and all(one.out_of_date for one in left)
    assert archive.concepts.measure(BOTH).measured == 5


def test_an_exported_concept_names_nobody_and_measures_in_another_archive(measured, tmp_path):
    (path := tmp_path / "concept.zip").write_bytes(measured.concepts.export("Lymphoid"))
    shutil.unpack_archive(path, tmp_path / "opened")
    assert "P-" not in (tmp_path / "opened/concept.json").read_text()
    other = mosaic_archive(tmp_path / "other", ("ring", "none"))
    other.concepts.receive(path)
    other.concepts.measure("Lymphoid")
    expected = {one: true_share(one, "Lymphoid") for one in ("ring", "none")}
    assert shares(other, "Lymphoid") == pytest.approx(expected, abs=0.06)
    with pytest.raises(SlideScoutError, match="already a concept called 'Lymphoid'"):
        other.concepts.receive(path)
    contents = json.loads((tmp_path / "opened/concept.json").read_text())
    (tmp_path / "opened/concept.json").write_text(json.dumps(contents | {"threshold": 0.99}))
    with pytest.raises(SlideScoutError, match="damaged"):
        other.concepts.receive(
            shutil.make_archive(tmp_path / "odd", "zip", tmp_path / "opened"), "x"
        )
    assert [one.name for one in other.concepts.all()] == ["Lymphoid"]
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(SlideScoutError, match="damaged"):
        other.concepts.receive(path, "again")


def test_a_concept_outlasts_its_set(archive):
    (before,) = archive.embedding_sets()
    archive.index([slide.path for slide in archive.slides()], stride=40, finest_mpp=3)
    (other,) = set(archive.embedding_sets()) - {before}
    archive.sets.use("similar", other)
    assert not any(one.trusted for one in archive.concepts.results.by_slide(BOTH))
    archive.sets.use("slide", other)
    archive.sets.remove(before)
    assert archive.concepts.measure(BOTH).measured == len(LAYOUTS)
    expected = {one: true_share(one, "Lymphoid") for one in LAYOUTS}
    assert shares(archive, "Lymphoid") == pytest.approx(expected, abs=0.07)


def test_files_and_classes_that_cannot_teach_are_named_and_the_rest_do(archive, capsys, tmp_path):
    glass = shapely.box(0, 0, 10, 10)
    write_classes(tmp_path / "in/nobody.geojson", {"Ring": RING})
    write_classes(tmp_path / "in/ring.tif.geojson", {"Ring": RING, "Dust": glass, None: TISSUE})
    command = "concept", "teach", "--annotations", tmp_path / "in", "--archive", archive.path
    status, lines, errors = run_json(capsys, *command)
    assert (status, [(one["concept"], one["examples"]) for one in lines]) == (1, [("Ring", 1)])
    assert "no slide called 'nobody'" in errors and "No concept was made of Dust" in errors
    assert "Shapes with no class" in errors
    assert "had all of these examples already" in run_json(capsys, *command)[2]


def test_a_corrected_file_stops_teaching_the_class_that_it_has_lost(archive, tmp_path):
    def teach(name, **shapes):
        archive.concepts.teach_annotations(write_classes(tmp_path / f"{name}.json", shapes))

    def liked(name):
        examples = archive.concepts.get(name).examples
        return sorted(one.place.slide_id for one in examples if one.verdict == "like")

    shapes = areas_of("a")
    teach("a", Glands=shapes["Glands"] | shapes["Lymphoid"], Stroma=shapes["Stroma"])
    assert liked("Lymphoid") == ["b", "c"]
    # Neither a file of one class, another study's, nor a new name takes a concept's examples.
    teach("c", Glands=areas_of("c")["Glands"])
    archive.concepts.amend("Lymphoid", rename="Follicle")
    for _ in range(2):
        teach("c", Necrosis=RING)
        teach("b", **areas_of("b"))
    assert (liked("Follicle"), liked("Glands")) == (["b", "c"], ["a", "b", "c"])


def test_what_is_marked_ignore_is_not_tissue(archive, tmp_path):
    for name in "abc":
        shapes = areas_of(name)
        classes = {"Kept": shapes["Lymphoid"], "Other": shapes["Stroma"]}
        write_classes(tmp_path / f"in/{name}.json", classes | {"Ignore*": shapes["Glands"]})
    taught = archive.concepts.teach_annotations(tmp_path / "in")
    assert [one.name for one in taught.concepts] == ["Kept", "Other"]
    (none,) = [m for m in archive.concepts.measure("Kept").measurements if m.slide_id == "none"]
    stroma = mask_of(areas_of("none")["Stroma"]).sum() * MPP**2 / 1e6
    assert none.tissue_mm2 == pytest.approx(stroma, rel=0.3)


@pytest.mark.parametrize(
    "words, cause",
    [
        (["teach", "x", "--like", "a@10,10,12,12"], "holds no tissue"),
        (["teach", "x", "--unlike", LYMPHOID], "needs an example"),
        (["teach", "?!", "--like", LYMPHOID], "cannot be called"),
        (["set", "Glands", "--name", "LYMPHOID"], "already a concept"),
        (["measure", "Mucin"], "It has: Glands, Lymphoid, Stroma"),
        (["forget", "Glands", "123"], "no example 123"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(measured, capsys, words, cause):
    before = measured.concepts.all()
    status, _, errors = run_json(capsys, "concept", *words, "--archive", measured.path)
    assert status == 2 and cause in errors and measured.concepts.all() == before
