"""An archive stored by release 2 opens whole. format-2.zip must never be made again.

It holds three generated slides, one of them a rescan, and twelve made-up bags; a model, a measured
concept, a search with a mark, a collection and an audit.
"""

import shutil
from pathlib import Path

import pytest

from engine import Archive, Region
from tests.support.archives import assert_found, cut, pixels_of, run_json


@pytest.fixture
def archive(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path / "archive")
    return Archive.open(tmp_path / "archive")


def test_what_the_user_made_is_kept(archive):
    slide = archive.slide("colon-1")
    assert (len(archive.slides()), slide.patient, slide.columns) == (15, "007", {"stain": "H&E"})
    (search,) = archive.history.latest(5)
    (cross,) = archive.history.get(search.search_id).options.unlike
    assert cross.id == "node-1@200,200,160,160,0"
    kept = archive.collections.get("Round")
    assert (kept.hits[0].slide_id, kept.remarks) == ("rescan", ("See the crypts",))
    states = {finding.kind: finding.state for finding in archive.audit.findings()}
    assert states == {"label_conflict": "open", "same_tissue": "dismissed"}


def test_its_measurements_are_still_current(archive):
    assert archive.concepts.due("lymphoid") == 0
    shares = {one.slide_id: one.share for one in archive.concepts.measure("lymphoid").measurements}
    assert shares == pytest.approx({"colon-1": 0, "node-1": 0.575, "rescan": 0}, abs=0.001)


def test_its_vectors_and_model_answer_todays_queries(archive, capsys):
    region = Region(200, 210, 220, 180, -70)
    assert_found(archive.search(cut(pixels_of("node-1", 400), region)), "node-1", region)
    assert archive.concepts.find("lymphoid", k=1).hits[0].slide_id == "node-1"
    assert archive.similar("case-3").predicted_label == "malignant"
    assert run_json(capsys, "doctor", "--archive", archive.path)[0] == 0
