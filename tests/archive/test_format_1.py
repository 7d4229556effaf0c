"""An archive stored in format 1 opens whole. format-1.zip must never be made again.

It holds two generated slides, twelve made-up feature bags, a model, a search and an experiment.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from engine import Archive, Region, SlideRegion
from engine.store import database, migrations
from tests.support.archives import assert_found, cut, pixels_of, run_json, write_slide
from tests.support.dying import KILLED

REGION = Region(240, 260, 260, 200, -70)


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "archive")
    return tmp_path / "archive"


def test_labels_history_and_runs_are_kept(folder):
    archive = Archive.open(folder)
    slide = archive.slide("colon-1")
    assert len(archive.slides()) == 14
    assert (slide.patient, slide.mpp, slide.columns) == ("007", 2, {"stain": "H&E"})
    (search,) = archive.history.latest(5)
    assert archive.history.get(search.search_id).result.hits[0].slide_id == "colon-1"
    assert archive.history.get(search.search_id).result.embedding_set == "dense-resnet18"
    (run,) = archive.experiments.runs.latest()
    assert archive.experiments.runs.figures(run)


def test_a_past_search_keeps_the_hits_that_were_shown_as_weak(folder):
    scores = [("colon-1", 0.99), ("colon-1", 0.9), ("colon-1", 0.1)]
    scores += [("node-1", 0.5), ("node-1", 0.31), ("node-1", 0.29)]
    with duckdb.connect(folder / "archive.duckdb") as catalog:
        ((search_id, text),) = catalog.execute("SELECT search_id, content FROM searches").fetchall()
        search = json.loads(text)
        first = search["result"]["hits"][0]
        search["result"]["hits"] = [
            first | {"slide_id": slide_id, "score": score, "same_tissue": score == 0.99}
            for slide_id, score in scores
        ]
        catalog.execute("UPDATE searches SET content = ?", [json.dumps(search)])
    hits = Archive.open(folder).history.get(search_id).result.hits
    assert [hit.score for hit in hits if hit.weak] == [0.29]


def test_labels_that_are_merged_or_cleared_are_named(folder, caplog):
    with duckdb.connect(folder / "archive.duckdb") as catalog:
        catalog.execute("""
            UPDATE slides SET label = 'Unknown' WHERE slide_id IN ('case-0', 'case-1');
            UPDATE slides SET label = 'MALIGNANT' WHERE slide_id = 'case-3';
        """)
    archive = Archive.open(folder)
    assert [archive.slide(name).label for name in ("case-0", "case-3")] == [None, "malignant"]
    assert archive.slide("case-0").columns["former_label"] == "Unknown"
    assert "former_label" not in archive.slide("case-3").columns
    (told,) = (message for message in caplog.messages if "train again" in message)
    assert told.startswith("The label of")
    assert "'Unknown' is cleared (2), 'MALIGNANT' is 'malignant' (1)" in told


def test_opening_builds_the_index_of_keypoints_and_says_so(folder, caplog):
    keypoints = Archive.open(folder)._open_sets.for_search().locate
    assert keypoints.store.index_folder(keypoints.embedding_set).is_dir()
    assert "indexes are built again" in caplog.text


def test_the_stored_model_still_predicts(folder):
    found = Archive.open(folder).similar("case-3", k=3)
    assert [found.predicted_label, *(hit.label for hit in found.hits)] == ["malignant"] * 4


def test_stored_anchors_and_keypoints_match_todays_queries(folder):
    archive = Archive.open(folder)
    with archive.pictures.open("colon-1") as slide:
        image = slide.read_region(REGION, (260, 200))
    assert_found(archive.search(image), "colon-1", REGION)
    rows = archive.regions.heat_map(SlideRegion("colon-1", REGION), "colon-1")
    assert rows[:, 3].max() > 0.7


def test_it_takes_new_slides_and_passes_the_doctor(folder, tmp_path, capsys):
    report = Archive.open(folder).index([folder / "uploads", write_slide(tmp_path, "breast-1")])
    assert sorted(result.status for result in report.files) == ["indexed", "unchanged", "unchanged"]
    assert run_json(capsys, "doctor", "--archive", folder)[0] == 0


def test_a_migration_runs_once_and_a_failed_one_changes_nothing(folder, monkeypatch):
    def rename(connection):
        connection.execute("UPDATE slides SET site = 'large ' || site")

    def broken(connection):
        rename(connection)
        raise RuntimeError("half done")

    current = database.FORMAT_VERSION
    for module in (database, migrations):
        monkeypatch.setattr(module, "FORMAT_VERSION", current + 1)
    monkeypatch.setitem(migrations.MIGRATIONS, current, (broken,))
    with pytest.raises(RuntimeError, match="half done"):
        Archive.open(folder)
    monkeypatch.setitem(migrations.MIGRATIONS, current, (rename,))
    assert [Archive.open(folder).slide("colon-1").site for _ in range(2)] == ["large colon"] * 2


@pytest.mark.parametrize("step", [1, 2, 3, 5, 8, 12, 16])
def test_a_killed_migration_is_finished_with_no_slide_file(folder, step):
    shutil.rmtree(folder / "uploads")
    vectors = {path: path.read_bytes() for path in folder.glob("vectors/*/*")}
    command = ["-m", "tests.support.dying", str(step), "slides", "--archive", folder]
    assert subprocess.call([sys.executable, *command], cwd=Path(__file__).parents[2]) == KILLED
    archive = Archive.open(folder)
    assert {path: path.read_bytes() for path in folder.glob("vectors/*/*")} == vectors
    assert {one.name: (one.slides, one.serves) for one in archive.sets.all()} == {
        "dense-resnet18": (2, ("similar",)),
        "imported-made-up": (12, ("slide",)),
        "keypoints": (2, ("locate",)),
    }
    assert archive.similar("case-3").predicted_label == "malignant"
    (hit, *_) = archive.search(cut(pixels_of("colon-1", 500), REGION)).hits
    assert (hit.slide_id, hit.unchecked) == ("colon-1", True)


def test_the_migrated_catalog_has_the_tables_of_a_new_one(folder, tmp_path):
    columns = "SELECT table_name, column_name, data_type, is_nullable FROM duckdb_columns()"
    found = []
    for archive in (Archive.open(folder), Archive.open(tmp_path / "new")):
        with archive._store.database.read() as connection:
            rows = connection.execute(f"{columns} WHERE NOT internal ORDER BY 1, column_index")
            found.append(rows.fetchall())
    assert found[0] == found[1]
