"""A lost catalog costs no vectors, and a read-only archive can be searched."""

import os
import shutil
from pathlib import Path

import pytest

from engine import Archive, Region, SlideLabels, SlideRegion, SlideScoutError
from tests.support.archives import assert_found, run_json, write_slide
from tests.support.cohorts import Features

REGION = Region(240, 260, 260, 200, -70)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def folder(tmp_path):
    """An archive of release 1, which has no copy of its catalog yet."""
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "archive")
    return tmp_path / "archive"


@pytest.mark.parametrize("has_copy", [False, True])
def test_without_its_catalog_an_archive_is_left_untouched(folder, tmp_path, capsys, has_copy):
    opened = Archive.open(folder) if has_copy else None
    (folder / "archive.duckdb").unlink()
    before = contents(folder)
    for command in (["doctor"], ["index", write_slide(tmp_path, "breast-1")], ["slides"]):
        status, _, errors = run_json(capsys, *command, "--archive", folder)
        assert (status, "archive.duckdb is missing" in errors) == (2, True)
        assert ("--restore" in errors) == has_copy
    assert contents(folder) == before
    if opened:
        with pytest.raises(SlideScoutError, match="is missing"):
            opened.edit("colon-1", SlideLabels(label="x"))
        assert not (folder / "archive.duckdb").exists()


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"junk" * 5000)])
def test_doctor_restores_the_catalog_with_the_latest_correction(folder, capsys, damage):
    Archive.open(folder).edit("colon-1", SlideLabels(label="corrected"))
    (later := folder / "uploads" / ("c" * 16)).mkdir()
    (later / "later.tif").write_bytes(b"pixels")
    damage(folder / "archive.duckdb")
    assert run_json(capsys, "doctor", "--restore", "--archive", folder)[0] == 0
    archive = Archive.open(folder)
    assert (len(archive.slides()), archive.slide("colon-1").label) == (14, "corrected")
    assert_found(archive.search(SlideRegion("colon-1", REGION)), "colon-1", REGION)
    assert [path.read_bytes() for path in folder.rglob("later.tif")] == [b"pixels"]


@pytest.mark.parametrize("also", ["nothing", "copy put back", "locks deleted"])
def test_an_older_catalog_put_back_costs_nothing(tmp_path, capsys, also):
    lab = Features(tmp_path)
    folder, _ = lab.archive.path, lab.write("in/a", 0)
    lab.add("in")
    old = {path: path.read_bytes() for path in folder.glob("*.duckdb")}
    lab.add(lab.write(f"archive/uploads/{'c' * 16}/later", 1))
    for path in old if also == "copy put back" else [folder / "archive.duckdb"]:
        path.write_bytes(old[path])
    if also == "locks deleted":
        shutil.rmtree(folder / "locks")
    before = contents(folder)
    for command in (["doctor"], ["remove", "a"]):
        status, _, errors = run_json(capsys, *command, "--archive", folder)
        assert (status, "is older than" in errors, "--restore" in errors) == (2, True, True)
    with pytest.raises(SlideScoutError, match="is older than"):
        lab.add("in")
    assert before.items() <= contents(folder).items()
    run_json(capsys, "doctor", "--restore", "--archive", folder)
    assert len(Archive.open(folder).slides()) == (1 if also == "copy put back" else 2)
    assert len(list(folder.rglob("later.npy"))) == 1


def test_doctor_does_not_replace_a_sound_catalog(folder, capsys):
    archive = Archive.open(folder)
    old = (folder / "archive-copy.duckdb").read_bytes()
    archive.edit("colon-1", SlideLabels(label="corrected"))
    (folder / "archive-copy.duckdb").write_bytes(old)
    run_json(capsys, "doctor", "--restore", "--archive", folder)
    assert Archive.open(folder).slide("colon-1").label == "corrected"


@pytest.mark.parametrize("migrated", [False, True])
def test_a_read_only_archive_lists_and_searches(folder, tmp_path, monkeypatch, migrated):
    if migrated:
        Archive.open(folder)
    # Permissions do not stop root, so any write would go through, and show below.
    monkeypatch.setattr(os, "access", lambda path, mode, **_: not mode & os.W_OK)
    before = contents(folder)
    archive = Archive.open(folder)
    assert len(archive.slides()) == 14
    assert_found(archive.search(SlideRegion("colon-1", REGION)), "colon-1", REGION)
    assert archive.similar("case-3").predicted_label == "malignant"
    assert not archive.similar(write_slide(tmp_path, "breast-1")).joined
    for change in (
        lambda: archive.edit("colon-1", SlideLabels(label="x")),
        lambda: archive.remove("colon-1"),
        lambda: archive.index(tmp_path / "breast-1.tif"),
        archive.train,
    ):
        with pytest.raises(SlideScoutError, match="read-only"):
            change()
    assert contents(folder) == before
