import math
import pickle
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import engine
from engine import Archive, SlideScoutError
from engine.exchange.annotations import read_annotations
from tests.support.archives import run_json
from tests.support.dashboard_archives import click, labelled, rerun, visit, words
from tests.support.exports import SECRETS, page_parts, read_rows

ROOT = Path(__file__).parents[2]
A, B, C = "S21-0417@250,250,200,150,0", "S22-1190@200,200,90,90,30", "S23-0006@99,99,64,64,0"


def contents(archive, name):
    held = archive.collections.get(name)
    return [(hit.id, note) for hit, note in zip(held.hits, held.remarks, strict=True)]


def test_hits_of_several_searches_keep_their_order_notes_and_marks(copy, result):
    collections = copy.collections
    found = replace(result.hits[3], weak=True, region=replace(result.hits[3].region, mirrored=True))
    collections.add(" Friday  round", [found, A], "First")
    collections.add("friday round", [B, found.id, B])
    collections.set_note("Friday round", B, "=1+1")
    collections.move("Friday round", B, 1)
    again = Archive.open(copy.path)
    assert again.collections.sizes() == {"Friday round": 3}
    assert contents(again, "FRIDAY ROUND") == [(B, "=1+1"), (found.id, "First"), (A, "First")]
    by_hand, kept, _ = again.collections.get("Friday round").hits
    assert (
        kept == replace(found, matches=())
        and math.isnan(by_hand.score)
        and by_hand.patient == "MRN-Jones"
    )


def test_a_change_that_is_refused_changes_nothing(copy):
    collections = copy.collections
    collections.add("one", [A, B], "kept")
    collections.add("two", C)
    for change, told in [
        (lambda: collections.add("one", [C, "S21-0417@9000,9000,50,50"]), "lies outside"),
        (lambda: collections.add("one", [C, "picture.png"]), "is no slide's id"),
        (lambda: collections.add("one", []), "No hit was chosen"),
        (lambda: collections.add(" ", A), "Give the collection a name"),
        (lambda: collections.set_note("one", A, "x" * 2001), "0 to 2,000"),
        (lambda: collections.drop("one", [A, C]), "does not hold S23-0006"),
        (lambda: collections.move("one", A, 3), "Give 1 to 2"),
        (lambda: collections.rename("one", "TWO"), "already a collection called 'two'"),
        (lambda: collections.remove("three"), "It has: one, two"),
    ]:
        with pytest.raises(SlideScoutError, match=told):
            change()
    assert contents(copy, "one") == [(A, "kept"), (B, "kept")]
    assert collections.sizes() == {"one": 2, "two": 1}


def test_a_removed_patient_leaves_collections_and_their_notes(copy):
    copy.collections.add("Like MRN-Jones", [A, B], "Compare with s22-1190.tif")
    copy.collections.add("Like S22-1190", C)
    copy.collections.add("Only theirs", B)
    copy.remove("S22-1190")
    sizes = copy.collections.sizes()
    assert list(sizes.values()) == [1, 1]
    assert {pair for name in sizes for pair in contents(copy, name)} == {
        (A, "Compare with [withheld]"),
        (C, ""),
    }
    files = [path.read_bytes().lower() for path in copy.path.rglob("*") if path.is_file()]
    assert not any(b"mrn-jones" in file or b"s22-1190.tif" in file for file in files)


def test_the_commands_export_exactly_what_was_chosen(copy, tmp_path, capsys):
    def run(*words):
        status, lines, error = run_json(capsys, "collection", *words, "--archive", copy.path)
        assert status == 0, error
        return lines

    assert run("add", "glands", A, C, "--note", "=See MRN-Patel") == [
        {"collection": "glands", "size": 2}
    ]
    run("add", "new", B, "S21-0418")
    run("move", "glands", C, 1)
    assert run("drop", "new", "S21-0418")[0]["size"] == 1
    run("rename", "new", "Lymphoid")
    assert [line["collection"] for line in run("list")] == ["glands", "Lymphoid"]

    files = {kind: tmp_path / f"out.{kind}" for kind in ("csv", "html", "zip", "png")}
    flags = [word for path in files.values() for word in ("--export", path)]
    tiles = "--tiles", tmp_path / "tiles", "--tile-class", "collection"
    lines = run("show", "glands", "lymphoid", *flags, *tiles)
    assert [[hit["id"] for hit in line["hits"]] for line in lines] == [[C, A], [B]]
    assert [(r["id"], r["score"], r["note"]) for r in read_rows(files["csv"].read_bytes())] == [
        (C, "", "'=See MRN-Patel"),
        (A, "", "'=See MRN-Patel"),
        (B, "", ""),
    ]
    text = page_parts(files["html"].read_text("utf-8"))[0]
    assert "=See [withheld]" in text and not any(secret in text.lower() for secret in SECRETS)
    assert read_annotations(files["zip"], slide_id="S22-1190")[0].class_name == "Lymphoid"
    folders = sorted(path.parent.name for path in tmp_path.glob("tiles/*/*.png"))
    assert folders == ["Lymphoid", "glands", "glands"]
    run("remove", "glands")
    assert copy.collections.sizes() == {"Lymphoid": 1}


def test_the_page_edits_a_collection(copy, monkeypatch, tmp_path):
    monkeypatch.setenv("SLIDESCOUT_HOME", str(tmp_path / "home"))
    name = "<b>Round</b> **1**"
    copy.collections.add("Another", C)
    copy.collections.add(name, [A, B])
    app = visit(copy, "collections", collection=name)
    assert name in words(app) and "2 hits" in words(app)
    app = rerun(labelled(app.text_area, "Note on hit 2").set_value("Follicles"))
    app = rerun([one for one in app.button if one.label == "Earlier"][1].click())
    assert contents(copy, name) == [(B, "Follicles"), (A, "")]
    app = rerun([one for one in app.button if one.label == "Take out"][1].click())
    assert contents(copy, name) == [(B, "Follicles")]
    labelled(app.text_input, "Name").set_value("another")
    assert "already a collection called 'Another'" in words(click(app, "Rename"))
    app = click(app, "Another")
    assert "S23-0006" in words(app) and "MRN-Jones" not in words(app)
    app = click(click(app, "Delete the collection"), "Delete the collection")
    assert "No collections yet" in words(app)


def test_a_hit_knows_its_labels_and_pixels_even_after_pickling(named, result):
    hit = pickle.loads(pickle.dumps(result)).hits[0]
    assert (hit.label, hit.site, hit.columns["accession"]) == (
        "adenocarcinoma",
        "colon",
        "ACC-901",
    )
    cut = named.pictures.cut(hit.place)
    assert np.corrcoef(np.ravel(hit.image()), cut.ravel())[0, 1] > 0.99
    assert list(result.to_frame()["id"]) == [hit.id for hit in result.hits]
    assert {"Archive", "Hit", "SlideScoutError"} <= set(dir(engine))


def test_the_example_notebook_runs(copy, screenshot, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "docs/example.ipynb", 4)
    parameters, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    given = {"archive_folder": copy.path, "picture": screenshot, "output_folder": tmp_path}
    parameters.source = "\n".join(f"{name} = {str(path)!r}" for name, path in given.items())
    NotebookClient(notebook, startup_timeout=240).execute()
    gallery, table, picture, _, chosen, _ = (cell.outputs[-1].data for cell in cells)
    assert gallery["text/html"].count("<figure>") == 9 and "S21-0417" in table["text/html"]
    assert "image/png" in picture and "Where the picture comes from" in chosen["text/html"]
    assert len(list(tmp_path.glob("tiles/*/*.png"))) == 3 and (tmp_path / "quiz.html").exists()
