"""Region search from stored vectors: on imported features, and with no encoder or slide file."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from engine import Archive, Region, SlideLabels, SlideRegion, SlideScoutError
from engine.exchange.annotations import read_annotations
from engine.records.regions import RegionOptions
from engine.sets import anchors
from tests.support.archives import cut, pixels_of, run_json, write_slide
from tests.support.dashboard_archives import click, labelled, visit
from tests.support.feature_files import (
    GRID,
    features_of,
    quarters,
    write_job,
    write_stamp,
    write_trident,
)

BOX = "s0@512,512,512,512"


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    job, archive = write_job(folder / "job"), Archive.open(folder / "archive")
    archive.import_features(job, encoder="made-up", labels=job / "labels.csv")
    return archive


@pytest.fixture
def archive(imported, tmp_path):
    return Archive.open(shutil.copytree(imported.path, tmp_path / "archive"))


def kinds(result):
    return [
        (int(quarters([hit.region.x, hit.region.y])) + int(hit.slide_id[1])) % 4
        for hit in result.hits
    ]


def test_a_region_finds_its_kind_in_other_patients(imported):
    result = imported.search(BOX, k=6, exclude_patient="P0")
    assert (kinds(result), result.notes) == ([0] * 6, ())
    assert {hit.slide_id for hit in result.hits} == {"s1", "s2", "s3"}
    assert {(hit.region.width, hit.weak, hit.same_tissue) for hit in result.hits} == {
        (512, False, False)
    }
    corners = np.array([hit.region.corners for hit in result.hits])
    assert not (corners.round() % 256).any(), "an outline runs along the patches that matched"
    assert kinds(imported.search(result.hits[0].id, k=3)) == [0] * 3


def test_one_patch_finds_patches_and_not_itself(imported):
    hits = imported.search("s0@400,400,256,256", k=8).hits
    assert {
        (round(hit.region.x) % 256, round(hit.region.y) % 256, hit.region.angle) for hit in hits
    } == {(128, 128, 0)}
    assert "s0@384,384,256,256,0" not in {hit.id for hit in hits}


def test_examples_and_labels_steer_it(imported):
    both = "s0@1024,512,512,512"
    for wanted, like, unlike in ((0, BOX, "s0@1536,512,512,512"), (1, "s0@1536,512,512,512", BOX)):
        result = imported.search(both, k=3, like=like, unlike=unlike, exclude_patient="P0")
        assert kinds(result) == [wanted] * 3
    assert all(hit.by_label for hit in imported.search(BOX, by="label", in_slide="s1", k=1).hits)


def test_the_heat_map_has_a_square_for_each_patch(imported):
    squares = imported.regions.heat_map(BOX, "s1")
    assert squares[:, :3].tolist() == [[x + 128, y + 128, 256] for x, y in GRID.tolist()]
    assert np.array_equal(squares[:, 3] > 0.8, quarters(GRID) == 3)


def test_overlapping_patches_cover_their_tissue_once(archive, tmp_path):
    archive.import_features(
        write_trident(tmp_path / "s4.h5", features_of(GRID, 4), GRID, 512), encoder="made-up"
    )
    assert set(archive.regions.heat_map(BOX, "s4")[:, 2]) == {256}
    assert set(archive.cases.patches.attention("s4").boxes[:, 2]) == {512}


def test_tissue_is_evaluated_against_drawn_classes(archive, tmp_path, capsys):
    for seed in range(4):
        shapes = [
            f'{{"type": "Feature", "properties": {{"classification": {{"name": "k{kind}"}}}}, '
            f'"geometry": {{"type": "Polygon", "coordinates": [{ring}]}}}}'
            for quarter in range(4)
            for kind, x, y in [((quarter + seed) % 4, quarter % 2 * 1024, quarter // 2 * 1024)]
            for ring in [[[x, y], [x + 1024, y], [x + 1024, y + 1024], [x, y + 1024], [x, y]]]
        ]
        (tmp_path / f"s{seed}.geojson").write_text(f"[{', '.join(shapes)}]")
    asked = "evaluate", "tissue", "--annotations", tmp_path, "--side", 256, "--count", 3
    status, rows, _ = run_json(capsys, *asked, "--archive", archive.path)
    scores = {row["method"]: row["precision@5"] for row in rows if row["split_by"] == "overall"}
    assert (status, scores["chance"], scores["whole-image"], scores["looks"]) == (0, 0.25, 1, 1)
    status, _, error = run_json(capsys, "evaluate", "regions", "--archive", archive.path)
    assert (status, "imported-made-up was imported" in error) == (2, True)


def test_a_concept_is_taught_found_and_outlined_with_no_pixels(archive, tmp_path, capsys):
    where = "--archive", archive.path
    marks = "--like", BOX, "--unlike", "s0@1536,512,512,512"
    assert run_json(capsys, "concept", "teach", "first", *marks, *where)[0] == 0
    _, rows, _ = run_json(capsys, "concept", "measure", "first", "--outlines", tmp_path, *where)
    assert [row["share"] for row in rows] == pytest.approx([0.25] * 4, abs=0.03)
    for seed, centre in enumerate([(512, 512), (1536, 1536), (512, 1536), (1536, 512)]):
        (area,) = read_annotations(tmp_path / f"s{seed}.geojson")
        assert (area.region.x, area.region.y) == pytest.approx(centre, abs=32)
    found = archive.concepts.find("first", RegionOptions(k=4))
    assert (kinds(found), {round(hit.region.width) for hit in found.hits}) == ([0] * 4, {768})
    assert archive.concepts.picture(archive.concepts.get("first").examples[0]).ndim == 3


def test_a_report_shows_maps(imported, tmp_path, capsys):
    report = tmp_path / "hits.html"
    run_json(capsys, "search", BOX, "-k", 2, "--export", report, "--archive", imported.path)
    assert report.read_text("utf-8").count("No pixels: a map") == 3


def test_the_results_page_shows_maps_and_searches_on(archive):
    search_id = archive.history.search("Box", archive.regions.resolve(BOX), RegionOptions(k=3))
    app = visit(archive, "results", search=search_id)
    shown = "".join(element.proto.body for element in app.get("html"))
    assert (shown.count("No pixels: a map"), "cannot be read" in shown) == (4, False)
    assert len(labelled(click(app, "Add an example").selectbox, "Slide").options) == 4
    click(app, "Search from here")
    onward = archive.history.get(archive.history.latest(1)[0].search_id)
    assert onward.source == archive.history.get(search_id).result.hits[0].place
    assert kinds(onward.result) == [0] * 3


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("picture", "no encoder named"),
        ("s0@9000,9000,300,300", "holds no tissue"),
    ],
)
def test_what_cannot_be_asked_is_told_why(imported, query, cause):
    with pytest.raises(SlideScoutError, match=cause):
        imported.search(pixels_of("node-1", 500) if query == "picture" else query)


def test_features_with_no_coordinates_find_only_slides(archive, tmp_path):
    np.save(path := tmp_path / "bare.npy", features_of(GRID, 0))
    alone = Archive.open(tmp_path / "alone")
    for each in (alone, archive):
        each.import_features(path, encoder="made-up")
        for query in ("bare", "bare@512,512,512,512"):
            with pytest.raises(SlideScoutError, match="no coordinates"):
                each.search(query)
    assert [one.roles for one in alone.sets.all()] == [("slide",)]
    assert archive.search(BOX).notes == (
        "Slides that have no coordinates, and were not searched: 1.",
    )
    assert archive.similar("bare").hits

    np.savez(tmp_path / "bare.index.npz", GRID + 128)
    assert alone.import_features(path, encoder="made-up").files[0].status == "indexed"
    assert len(alone.search("bare@512,512,256,256", k=1).hits) == 1


def test_micrometres_follow_the_slides_scale(archive, tmp_path):
    path = write_stamp(tmp_path / "s4.h5", features_of(GRID, 4), GRID / 2, 128)
    (result,) = archive.import_features(path, encoder="made-up").files
    assert "a guess of 0.5" in result.warnings[0]
    cases = archive.similar("s4").hits
    assert archive.cases.patches.attention("s4").boxes[9].tolist() == [384, 384, 256]
    archive.edit("s4", SlideLabels(mpp=0.25))
    assert archive.cases.patches.attention("s4").boxes[9].tolist() == [768, 768, 512]
    assert (archive.slide("s4").width, archive.similar("s4").hits) == (4096, cases)
    assert archive.search(BOX, k=1, in_slide="s4").hits[0].region.width == 1024
    assert archive.import_features(path, encoder="made-up").files[0].status == "unchanged"
    assert len(list((archive.path / "vectors").iterdir())) == 5


def test_a_removed_slide_leaves_the_projection_and_its_map(archive):
    before = archive._store.catalog.snapshot().sets["imported-made-up"].projection
    archive.remove("s1")
    assert not list(archive.path.rglob(f"{before}*"))
    assert len(list((archive.path / "previews").iterdir())) == 6
    assert {hit.slide_id for hit in archive.search(BOX, exclude_patient="P0").hits} == {"s2", "s3"}


def test_slides_are_still_indexed_while_imported_features_have_the_role(archive, tmp_path):
    archive.sets.use("similar", "imported-made-up")
    assert archive.index(write_slide(tmp_path, "colon-1")).files[0].status == "indexed"
    archive.sets.use("similar", "dense-resnet18")
    assert archive.search(BOX, k=1).embedding_set == "imported-made-up"
    assert archive.search("colon-1", k=1).embedding_set == "dense-resnet18"


def test_a_picture_with_no_encoder_is_still_placed_and_its_place_is_the_query(
    cohort_archive, tmp_path
):
    archive = Archive.open(shutil.copytree(cohort_archive.path, tmp_path / "archive"))
    for seed, name in enumerate(("colon-1", "colon-2")):
        write_trident(tmp_path / "job" / f"{name}.h5", features_of(GRID, seed), GRID // 2, 128)
    archive.import_features(tmp_path / "job", encoder="made-up")
    spot = Region(256, 256, 256, 256)

    def search(query):
        return archive.search(query, k=4, embedding_set="imported-made-up")

    result = search(cut(pixels_of("colon-1"), spot))
    assert (result.hits[0].slide_id, result.hits[0].same_tissue) == ("colon-1", True)
    first = next(hit.region for hit in result.hits if hit.slide_id == "colon-2")
    assert (min(first.x, first.y) > 512, "its own place" in result.notes[0]) == (True, True)
    lacking = search(cut(pixels_of("node-1"), spot))
    assert [hit.slide_id for hit in lacking.hits] == ["node-1"]
    assert [note.split(".")[0] for note in lacking.notes] == ["Only the same tissue was sought"]
    with pytest.raises(SlideScoutError, match=r"not in the set .* Import the slides' feature"):
        search("node-1")


def test_weights_that_no_slide_has_vouched_for_are_told(tmp_path):
    archive, features = Archive.open(tmp_path / "archive"), np.tile(features_of(GRID, 0), 16)
    archive.import_features(write_trident(tmp_path / "s0.h5", features, GRID), encoder="resnet18")
    assert "has not been checked" in archive.search(pixels_of("node-1", 128), k=1).notes[-1]


@pytest.mark.parametrize("lost", ["file", "encoder"])
def test_anchors_answer_a_region_with_no_file_or_encoder(
    cohort_archive, tmp_path, monkeypatch, lost
):
    archive = Archive.open(shutil.copytree(cohort_archive.path, tmp_path / "archive"))

    def refuse(chosen):
        raise SlideScoutError("The weights are gone.")

    monkeypatch.setattr(anchors, "_network", refuse)
    if lost == "file":
        archive._store.catalog.edit({"node-1": lambda slide: replace(slide, path="/away/n.tif")})
    spot = SlideRegion("node-1", Region(500, 500, 300, 300))
    result = archive.search(spot, k=2, exclude_patient="009")
    assert result.hits[0].slide_id == "node-2"
    assert "stored vectors" in result.notes[0]
    assert {"file": "n.tif is missing", "encoder": "weights are gone"}[lost] in result.notes[0]
    assert archive.search(spot, k=1).hits[0].same_tissue == (lost == "encoder")
    heat = [archive.regions.heat_map(spot, one)[:, 3].mean() for one in ("node-2", "colon-1")]
    assert heat[0] > heat[1]
