"""The command line's contract: JSON Lines on standard output, and exit statuses 0, 1 and 2."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine import Region
from engine.cli import main
from engine.exchange.annotations import Annotation, to_geojson
from tests.support.archives import cut, pixels_of, run_json, write_slide

REGION = Region(550, 550, 400, 300, -140, mirrored=True)


@pytest.fixture
def query(tmp_path):
    Image.fromarray(cut(pixels_of("colon-2"), REGION)).save(tmp_path / "query.png")
    return tmp_path / "query.png"


def test_index_reports_each_file_and_how_many_failed(tmp_path, capsys):
    good, archive = write_slide(tmp_path / "in", "colon-1"), ("--archive", tmp_path / "archive")
    (tmp_path / "in/bad.svs").touch()
    status, (bad, indexed), err = run_json(capsys, "index", tmp_path / "in", *archive)
    assert (status, bad["status"], indexed["status"]) == (1, "failed", "indexed")
    assert (indexed["path"], indexed["slide_id"], indexed["error"]) == (str(good), "colon-1", None)
    assert "bad.svs" in bad["error"] in err
    status, (again,), _ = run_json(capsys, "index", good, *archive)
    assert (status, again["status"], again["anchors"]) == (0, "unchanged", indexed["anchors"])
    assert run_json(capsys, "index", tmp_path / "in/bad.svs", *archive)[0] == 2
    assert run_json(capsys, "remove", "colon-1", "nobody", *archive)[0] == 1
    assert run_json(capsys, "slides", *archive)[:2] == (0, [])


def test_slides_lists_the_archive(cohort_archive, capsys):
    status, lines, _ = run_json(capsys, "slides", "--archive", cohort_archive.path)
    expected = {"slide_id": "colon-1", "patient": "007", "site": "colon", "label": "adenocarcinoma"}
    assert status == 0
    assert (expected | {"predicted_label": None, "mpp": 2}).items() <= lines[1].items()
    assert Path(lines[1]["path"]).is_absolute()
    assert lines[1]["anchors"] > 100


def test_search_gives_the_rectangle_and_goes_on_past_a_bad_query(cohort_archive, query, capsys):
    arguments = ("search", "absent.png", query, "-k", 3, "--archive", cohort_archive.path)
    status, (absent, found), err = run_json(capsys, *arguments)
    assert (status, absent["hits"], found["query"], len(found["hits"])) == (1, [], str(query), 3)
    assert "absent.png" in err
    hit = found["hits"][0]
    assert (hit["slide_id"], hit["same_tissue"], hit["mirrored"]) == ("colon-2", True, True)
    numbers = [hit[name] for name in ("x", "y", "width", "height", "angle")]
    assert numbers == pytest.approx([550, 550, 400, 300, -140], abs=1)
    assert np.allclose(hit["corners"], REGION.corners, atol=1.5)


def test_search_prints_a_table(cohort_archive, query, capsys):
    assert main(["search", str(query), "--archive", str(cohort_archive.path)]) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[:2] == ["same", "colon-2"]


def test_an_exported_hit_is_a_query_that_lands_on_the_same_tissue(cohort_archive, tmp_path, capsys):
    path = tmp_path / "hit.geojson"
    path.write_text(to_geojson([Annotation("hit", REGION)], (0, 0)))
    _, (line,), _ = run_json(
        capsys, "search", path, "--on", "node-1", "--archive", cohort_archive.path
    )
    assert line["hits"][0]["slide_id"] == "node-1"
    assert np.allclose(line["hits"][0]["corners"], REGION.corners, atol=1.5)


def test_a_mistyped_archive_is_not_created(query, tmp_path, capsys):
    status, lines, err = run_json(capsys, "search", query, "--archive", tmp_path / "typo")
    assert (status, lines, len(err.splitlines())) == (2, [], 1)
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("slides", {"torch", "faiss", "streamlit", "scipy.stats"}),
        ("search", {"torch", "streamlit", "scipy.stats"}),
    ],
)
def test_commands_import_no_more_than_they_need(cohort_archive, query, command, unwanted):
    from engine.encoders.device import uses_cuda

    if uses_cuda():
        pytest.skip("a card encodes through torch")
    script = "import sys; from engine.cli import main; assert not main(); print(*sys.modules)"
    arguments = [command, *[query] * (command == "search"), "--archive", cohort_archive.path]
    out = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert not unwanted & set(out.splitlines()[-1].split())


def test_a_bad_annotation_file_costs_only_itself(cohort_archive, tmp_path, capsys):
    good, bad = tmp_path / "good.geojson", tmp_path / "bad.geojson"
    good.write_text(to_geojson([Annotation("hit", REGION)], (0, 0)))
    bad.write_text("{")
    arguments = ("search", bad, good, "--on", "node-1", "--archive", cohort_archive.path)
    status, (refused, found), _ = run_json(capsys, *arguments)
    assert (status, found["hits"][0]["slide_id"]) == (1, "node-1")
    assert "bad.geojson" in refused["error"]
