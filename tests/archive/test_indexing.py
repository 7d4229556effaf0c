"""Indexing is incremental, and follows files that move, change or clash."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image

from engine import Archive, Region, SlideLabels, SlideScoutError
from engine.ingest import runners
from engine.notes import Remedy
from tests.support.archives import assert_found, cut, pixels_of, run_json, write_cohort, write_slide

REGION = Region(250, 250, 280, 240, 50)


@pytest.fixture
def archive(tmp_path):
    return Archive.open(tmp_path / "archive")


@pytest.fixture
def encoded(monkeypatch):
    """The names of the files that get encoded."""
    names, run_task = [], runners.run_task

    def counted(task, on_progress):
        names.append(task.path.name)
        return run_task(task, on_progress)

    monkeypatch.setattr(runners, "run_task", counted)
    return names


def statuses(report):
    return [(result.slide_id, result.status) for result in report.files]


def search_for(archive, name):
    return archive.search(cut(pixels_of(name, 500), REGION))


def test_adding_slides_never_encodes_the_others_again(archive, tmp_path, encoded):
    archive.index(write_slide(tmp_path / "in", "colon-1"))
    first = archive._open_sets.similar().embedding_set.projection
    report = archive.index(write_cohort(tmp_path / "in"))
    assert sorted(encoded) == sorted({*encoded})
    assert dict(statuses(report))["colon-1"] == "unchanged"
    assert archive._open_sets.similar().embedding_set.projection != first
    assert_found(search_for(archive, "colon-1"), "colon-1", REGION)


def test_the_projection_does_not_depend_on_order(tmp_path):
    paths = [write_slide(tmp_path, name) for name in ("colon-1", "node-1", "breast-1")]
    matrices = []
    for name, order in (("forward", paths), ("backward", paths[::-1])):
        archive = Archive.open(tmp_path / name)
        archive.index(order[0])
        archive.index(order[1:])
        matrices.append(archive._open_sets.similar().projection.matrix)
    assert np.array_equal(*matrices)


def test_a_bad_file_fails_by_name_and_is_tried_again(archive, tmp_path):
    whole = write_slide(tmp_path / "in", "colon-1").read_bytes()
    write_slide(tmp_path / "in", "node-1")
    (tmp_path / "in/colon-1.tif").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "in/empty.svs").touch()
    (tmp_path / "in/other.vsi").write_bytes(b"x")
    Image.new("RGB", (400, 400), "white").save(tmp_path / "in/glass.png")
    report = archive.index(tmp_path / "in")
    failed = [result for result in report.files if result.status == "failed"]
    assert len(failed) == 4
    assert all(result.path in result.error and "\n" not in result.error for result in failed)
    assert [slide.slide_id for slide in archive.slides()] == ["node-1"]

    (tmp_path / "in/colon-1.tif").write_bytes(whole)
    assert dict(statuses(archive.index(tmp_path / "in")))["colon-1"] == "indexed"
    assert len(archive.failures()) == 3


def test_a_file_that_grows_while_it_is_read_fails(archive, tmp_path):
    path = write_slide(tmp_path, "colon-1")

    def keep_copying(progress):
        if progress.message.startswith("Encoding"):
            with path.open("ab") as file:
                file.write(b"\0")

    (result,) = archive.index(path, on_progress=keep_copying).files
    assert "changed while it was read" in result.error
    assert archive.slides() == []


def test_one_name_in_two_folders_is_two_slides_and_a_copy_is_one(archive, tmp_path):
    for folder, name in (("a", "colon-1"), ("b", "node-1"), ("c", "colon-1")):
        write_slide(tmp_path / "in" / folder, name).rename(tmp_path / "in" / folder / "x é,'中.tif")
    report = archive.index(tmp_path / "in")
    assert statuses(report) == [
        ("x é,'中", "indexed"),
        ("x é,'中-2", "indexed"),
        ("x é,'中", "unchanged"),
    ]
    assert "is a copy of" in report.files[2].warnings[0]


def test_a_moved_slide_is_relinked_by_content(archive, tmp_path, encoded):
    path = write_slide(tmp_path / "old", "colon-1")
    archive.index(path)
    moved = path.rename(tmp_path / "renamed.tif")

    away = search_for(archive, "colon-1")
    assert (away.hits[0].slide_id, away.hits[0].same_tissue) == ("colon-1", False)
    assert away.hits[0].region.angle == pytest.approx(50, abs=2)
    assert "is missing" in away.notes[0]

    assert statuses(archive.index(moved)) == [("colon-1", "unchanged")]
    assert encoded == ["colon-1.tif"]
    assert_found(search_for(archive, "colon-1"), "colon-1", REGION)


def test_a_changed_slide_is_noticed_and_is_another_slide(archive, tmp_path):
    path = write_slide(tmp_path, "colon-1")
    archive.index(path)
    archive.edit("colon-1", SlideLabels(label="kept"))
    write_slide(tmp_path, "node-1").replace(path)
    assert "has changed" in search_for(archive, "colon-1").notes[0]
    report = archive.index(path)
    assert statuses(report) == [("colon-1-2", "indexed")]
    assert [slide.label for slide in archive.slides()] == ["kept", None]
    assert_found(search_for(archive, "node-1"), "colon-1-2", REGION)


def test_scale_comes_from_an_edit_then_the_table_then_the_file_then_the_option(archive, tmp_path):
    folder = tmp_path / "in"
    write_slide(folder, "colon-1"), write_slide(folder, "node-1")
    Image.fromarray(pixels_of("node-2", 500)).save(folder / "plain.png")
    (folder / "labels.csv").write_text("slide_id,mpp,Grade\nnode-1,1.5,007\n")

    def scales():
        report = archive.index(folder, labels=folder / "labels.csv", mpp=1)
        return [slide.mpp for slide in archive.slides()], [s for _, s in statuses(report)]

    assert scales() == ([2, 1.5, 1], ["indexed"] * 3)
    assert archive.slide("node-1").columns == {"grade": "007"}
    assert "Index the slides again" in archive.edit("node-1", SlideLabels(mpp=0.5))[0]
    assert scales() == ([2, 0.5, 1], ["unchanged", "indexed", "unchanged"])


def test_removal_leaves_nothing_but_the_slide_file(archive, tmp_path):
    paths = [write_slide(tmp_path, name) for name in ("colon-1", "node-1")]
    archive.index(paths)
    archive.remove("colon-1")
    assert {hit.slide_id for hit in search_for(archive, "colon-1").hits} == {"node-1"}
    assert len(list((archive.path / "vectors").iterdir())) == 2  # Keypoints and anchors.
    assert len(list((archive.path / "previews").iterdir())) == 2
    assert paths[0].exists()
    with pytest.raises(SlideScoutError, match="no slide 'colon-1'"):
        archive.remove(["node-1", "colon-1"])
    assert len(archive.slides()) == 1


def test_a_copied_archive_works_with_the_slides_inside_it(archive, tmp_path):
    archive.index(write_slide(archive.path / "uploads", "colon-1"))
    copy = shutil.copytree(archive.path, tmp_path / "copy")
    shutil.rmtree(archive.path)
    assert_found(search_for(Archive.open(copy), "colon-1"), "colon-1", REGION)


def test_a_cancelled_run_keeps_its_finished_slides(archive, tmp_path):
    def cancel(progress):
        if "colon-2" in progress.message and "Encoding" in progress.message:
            raise RuntimeError("cancelled")

    with pytest.raises(RuntimeError, match="cancelled"):
        archive.index(write_cohort(tmp_path / "in"), on_progress=cancel)
    assert [slide.slide_id for slide in archive.slides()] == ["breast-1", "colon-1"]
    assert_found(search_for(archive, "colon-1"), "colon-1", REGION)


def test_the_users_own_files_in_the_archive_folder_are_left_alone(tmp_path):
    theirs = [tmp_path / name for name in ("previews/mine.txt", "vectors/uni/a.npy", "x.partial")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    Archive.open(tmp_path).index(write_slide(tmp_path, "colon-1"))
    assert [path.read_text() for path in theirs] == ["mine"] * 3


def test_a_slide_whose_path_is_taken_by_another_waits_for_its_content(archive, tmp_path):
    first, second = (write_slide(tmp_path / "in", name) for name in ("colon-1", "node-1"))
    archive.index(tmp_path / "in")
    aside = first.rename(tmp_path / "aside.tif")
    second.rename(first)
    assert statuses(archive.index(first)) == [("node-1", "unchanged")]
    assert archive.slide("colon-1").path != archive.slide("node-1").path
    assert statuses(archive.index(aside)) == [("colon-1", "unchanged")]
    assert_found(search_for(archive, "colon-1"), "colon-1", REGION)


def test_pixels_join_the_slide_that_was_imported_as_features(archive, tmp_path):
    np.save(tmp_path / "colon-1.npy", np.ones((5, 8), np.float32))
    archive.import_features(tmp_path / "colon-1.npy", encoder="theirs")
    archive.edit("colon-1", SlideLabels(label="kept"))
    archive.index(write_slide(tmp_path, "colon-1"))
    assert [(s.slide_id, s.label, s.has_pixels) for s in archive.slides()] == [
        ("colon-1", "kept", True)
    ]
    assert archive.sets.vector_counts("imported-theirs") == {"colon-1": 5}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_fails_alone(archive, tmp_path):
    write_slide(tmp_path / "in", "node-1").rename(tmp_path / "in" / os.fsdecode(b"a\xe9.tif"))
    write_slide(tmp_path / "in", "colon-1")
    assert statuses(archive.index(tmp_path / "in")) == [(None, "failed"), ("colon-1", "indexed")]
    assert "Rename" in archive.failures()[0].error


def test_a_table_reports_the_values_that_it_replaces(archive, tmp_path):
    archive.index(write_slide(tmp_path, "colon-1"))
    archive.edit("colon-1", SlideLabels(patient="P1"))
    (tmp_path / "labels.csv").write_text("slide_id,patient\ncolon-1,P9\n")
    assert "patient from 'P1' to 'P9'" in " ".join(archive.apply_labels(tmp_path / "labels.csv"))


def test_a_second_set_is_announced_and_can_be_removed(archive, tmp_path):
    path = write_slide(tmp_path, "colon-1")
    archive.index(path)
    assert statuses(archive.index(path, encoder="ResNet18")) == [("colon-1", "unchanged")]
    archive.index(path, stride=90)
    note = archive.index(write_slide(tmp_path, "node-1"), stride=90).notes[0]
    assert (note.remedy, "lacks node-1" in note.cause) == (Remedy.SWITCH_SET, True)
    archive.remove("node-1")
    archive.sets.remove("dense-resnet18")
    assert len(list((archive.path / "vectors").iterdir())) == 2  # Keypoints and anchors.
    assert_found(search_for(archive, "colon-1"), "colon-1", REGION)


def test_weights_from_a_file_serve_until_they_are_swapped(archive, tmp_path):
    weights = Path(
        shutil.copy(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"), tmp_path)
    )
    archive.index(write_slide(tmp_path, "colon-1"), weights=weights)
    assert_found(search_for(archive, "colon-1"), "colon-1", REGION)
    weights.write_bytes(weights.read_bytes()[:-4] + b"else")
    with pytest.raises(SlideScoutError, match="no longer the file"):
        search_for(archive, "colon-1")


@pytest.mark.usefixtures("brief_training")
def test_after_a_new_stride_new_slides_still_reach_the_trained_model(tmp_path):
    archive, slides = Archive.open(tmp_path / "archive"), write_cohort(tmp_path / "slides")
    late = (slides / "breast-1.tif").rename(tmp_path / "breast-1.tif")
    archive.index(slides, labels=slides / "labels.csv")
    archive.train()
    archive.experiments.strides.apply(112)
    assert archive.index(late).notes == ()
    found = archive.similar("colon-1", k=10)
    assert found.predicted_label
    assert "breast-1" in [hit.slide_id for hit in found.hits]
    assert archive.index(late).notes == ()
    archive.edit("breast-1", SlideLabels(mpp=4))
    archive.index(late)
    assert archive.sets.stale() == []


def test_going_back_to_an_earlier_set_loses_no_slide(archive, tmp_path, capsys):
    archive.index(write_slide(tmp_path, "colon-1"))
    archive.experiments.strides.apply(112)
    late = write_slide(tmp_path, "node-1")
    archive.index(late)
    going_back = ("sets", "--default", "dense-resnet18", "--archive", archive.path)
    late.rename(tmp_path / "away")
    assert "would lose 1 of the slides" in run_json(capsys, *going_back)[2]
    (tmp_path / "away").rename(late)
    lines = run_json(capsys, *going_back)[1]
    assert [(line["name"], line["slides"]) for line in lines if line["default"]] == [
        ("dense-resnet18", 2)
    ]


def test_a_slide_kept_in_the_archive_has_an_absolute_path(tmp_path):
    archive = Archive.open(tmp_path / "archive")
    path = write_slide(archive.path / "uploads", "colon-1")
    archive.index(path)
    assert archive.slide("colon-1").path == path
