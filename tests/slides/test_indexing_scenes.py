"""In an archive each scene is a slide of its file's patient, and a blank one is a failure."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from engine import Archive, Region, SlideLabels, SlideScoutError
from engine.ingest import identity
from engine.ingest.scenes import beside
from engine.ingest.undoing import undoable, undone
from engine.records.slides import SlideRecord, scene_content_id
from tests.support import scanner_files as made
from tests.support.archives import COHORT, assert_found, cut, pixels_of, run_json
from tests.support.cohorts import owners, write_table

A, B, C, D = (pixels_of(name, 320) for name in list(COHORT)[:4])
REGION = Region(170, 150, 220, 200, 0)
P1, P2 = ("P1", "benign"), ("P2", "malignant")


@pytest.fixture
def archive(tmp_path):
    return Archive.open(tmp_path / "archive")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def statuses(report):
    return {result.slide_id: result.status for result in report.files}


def index_as_release_1(archive, folder, monkeypatch):
    """It took a file as one picture, and counted no scenes."""
    with monkeypatch.context() as patch:
        patch.setattr(identity, "count_scenes", lambda path: 0)
        archive.index(folder)


def test_every_scene_is_searchable_and_follows_its_file(archive, folder):
    path = made.write_ome(folder / "a.ome.tif", [A, B])
    assert statuses(archive.index(folder)) == {"a": "indexed", "a-scene-2": "indexed"}
    path.rename(folder / "b.ome.tif")
    assert statuses(archive.index(folder)) == {"a": "unchanged", "a-scene-2": "unchanged"}
    assert_found(archive.search(cut(A, REGION)), "a", REGION)
    assert_found(archive.search(cut(B, REGION)), "a-scene-2", REGION)
    assert archive.slide("a").patient_key == archive.slide("a-scene-2").patient_key
    with pytest.raises(SlideScoutError, match="holds 2 scenes"):
        archive.similar(folder / "b.ome.tif")


def test_a_file_s_row_labels_its_scenes_and_no_namesake_s(archive, folder):
    for batch, scenes in (("b1", [A, B]), ("b2", [C, D])):
        (folder / batch).mkdir()
        made.write_ome(folder / batch / "a.ome.tif", scenes)
    table = write_table(folder / "t.csv", ("b1/a.ome.tif", *P1), ("b2/a.ome.tif", *P2))
    archive.index(folder, labels=table)
    assert owners(archive) == {"a": P1, "a-scene-2": P1, "a-2": P2, "a-2-scene-2": P2}


def test_scenes_saved_over_a_file_inherit_nothing(archive, folder):
    made.write_ome(folder / "a.ome.tif", [A, B])
    archive.index(folder)
    for name in ("a", "a-scene-2"):
        archive.edit(name, SlideLabels(patient="P1", label="benign"))
    made.write_ome(folder / "a.ome.tif", [C, D])
    archive.index(folder)
    nobody = (None, None)
    assert owners(archive) == {"a": P1, "a-scene-2": P1, "a-2": nobody, "a-2-scene-2": nobody}


def test_release_1_s_slides_keep_their_scene_and_gain_the_others(archive, folder, monkeypatch):
    made.write_ome(folder / "a.ome.tif", [A[:280], B])
    made.write_scn(folder / "b.scn", [([C], (100, 100), 2), ([D], (900, 200), 2)], (1600, 900))
    index_as_release_1(archive, folder, monkeypatch)
    for name, (patient, label) in {"a": P1, "b": P2}.items():
        archive.edit(name, SlideLabels(patient=patient, label=label))
    assert_found(archive.search(cut(B, REGION)), "a", REGION)
    assert archive.slide("b").width > 700
    for name in "ab":
        archive.collections.add("Kept", archive.search(cut(B, REGION), k=1, in_slide=name).hits)

    report = archive.index(folder)
    assert [hit.slide_id for hit in archive.collections.get("Kept").hits] == ["a"]
    assert sum("kept on these are dropped" in note for note in report.notes) == 1
    assert [name for name, status in statuses(report).items() if status != "indexed"] == ["a"]
    assert owners(archive) == {"a": P1, "a-scene-1": P1, "b": P2, "b-scene-2": P2}
    for name, pixels in {"a-scene-1": A, "a": B, "b": C, "b-scene-2": D}.items():
        assert_found(archive.search(cut(pixels, REGION)), name, REGION)
    assert set(statuses(archive.index(folder)).values()) == {"unchanged"}


def test_features_of_the_whole_glass_do_not_join_one_scene(archive, folder):
    with h5py.File(folder / "b.h5", "w") as file:
        file["features"], file["coords"] = np.eye(2, 8), [(460, 110), (560, 210)]
        file["coords"].attrs["patch_size_level0"] = 100
    archive.import_features(folder / "b.h5", encoder="toy")
    made.write_scn(folder / "b.scn", [([C], (100, 100), 2), ([D], (900, 200), 2)], (1600, 900))
    archive.index(folder / "b.scn")
    assert not archive.slide("b").has_pixels


def test_blank_scenes_fail_with_their_pictures(archive, folder, capsys):
    blanks = {"all black": (3, 3, 3), "all one colour": (0, 135, 0), "no tissue": (243, 243, 243)}
    path = made.write_ome(folder / "a.ome.tif", [A, *(np.full_like(A, c) for c in blanks.values())])
    status, (added, *failed), _ = run_json(capsys, "index", folder, "--archive", archive.path)
    assert (status, added["status"]) == (1, "indexed")
    for scene, (line, (cause, colour)) in enumerate(zip(failed, blanks.items(), strict=True), 2):
        assert f"{path}, scene {scene}" in line["error"] and cause in line["error"]
        with Image.open(line["picture"]) as picture:
            assert np.abs(np.asarray(picture).astype(int) - colour).max() <= 2
    pictures = [line["picture"] for line in failed]
    assert [failure.picture for failure in archive.failures()] == pictures
    archive.remove("a")
    assert archive.failures() == [] and not any(Path(one).exists() for one in pictures)


def test_undoing_gives_a_new_scene_no_other_scene_s_labels():
    def scene(number, patient):
        before = SlideRecord(f"a{number}", "a.czi", scene_content_id("0" * 32, number))
        before = replace(before, patient=patient, site="Lung")
        return undoable(before, replace(before, patient=f"{patient}x", site="Colon"), at=1)

    new = undone(beside(scene(3, None), [scene(1, "A"), scene(2, "B")]), at=1)
    assert (new.patient, new.site) == (None, "Lung")


def test_ndpa_teaches_from_beside_its_scan(archive, folder):
    tags = {"resolution": (5000, 5000), "resolutionunit": "centimeter"}
    tags["extratags"] = [(65422, "i", 1, 9_000_000), (65423, "i", 1, -70_000)]
    made.write_pages(folder / "a.tif", [(np.hstack([A, B]), tags)])
    views = "".join(
        f"<ndpviewstate><title>{title}</title><annotation><x>{9_000_000 + 2000 * x}</x>"
        "<y>-70000</y><radius>260000</radius></annotation></ndpviewstate>"
        for title, x in (("Left", -160), ("Right", 160))
    )
    (folder / "a.tif.ndpa").write_text(f"<annotations>{views}</annotations>")
    archive.index(folder)
    taught = archive.concepts.teach_annotations(folder).concepts
    liked = {c.name: e.place.region.x for c in taught for e in c.examples if e.verdict == "like"}
    assert liked == pytest.approx({"Left": 160, "Right": 480}, abs=1)
