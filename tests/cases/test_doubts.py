"""Only what someone has vouched for can make a slide look ordinary."""

import shutil

import numpy as np
import pandas as pd
import pytest

from engine import Archive
from engine.cases import ranking
from engine.cases.ranking import Bank
from engine.learning.labels import label_space
from engine.learning.model import Descriptions
from tests.support.archives import run_json
from tests.support.cases import LABELS, bag, record

STRANGERS = 16


@pytest.fixture
def strangers(tmp_path):
    """Slides that are like each other, and like nothing in the cohort."""
    (tmp_path / "odd").mkdir()
    paths = [tmp_path / "odd" / f"odd{n}.npy" for n in range(STRANGERS)]
    for n, path in enumerate(paths):
        np.save(path, bag("glioma", 500 + n) + 4 * (np.arange(16) > 8))
    return paths


def unusual(archive):
    return {entry.slide_id for entry in archive.cases.bank.entries() if entry.unusual}


def bank_of(slides, vectors):
    logits = np.zeros((len(slides), len({slide.label for slide in slides} - {None})))
    labels = label_space([slide for slide in slides if slide.label], "label")
    return Bank(slides, Descriptions(vectors, vectors, logits), labels)


@pytest.mark.parametrize("state", ["trained", "untrained", "unlabelled"])
def test_remembered_queries_change_no_mark_and_no_score(
    state, request, feature_cohort, strangers, tmp_path
):
    if state == "unlabelled":
        archive = Archive.open(tmp_path / "archive")
        archive.import_features(feature_cohort / "features", encoder="toy")
    else:
        source = request.getfixturevalue(state).path
        archive = Archive.open(shutil.copytree(source, tmp_path / "archive"))
    before = archive.similar("adenoma0")
    assert all(archive.similar(path).unusual for path in strangers[:4])
    reopened = Archive.open(archive.path)
    assert reopened.similar("odd0").unusual and not reopened.similar("glioma11").unusual
    for reader in (archive, reopened):
        scores = [hit.score for hit in reader.similar("adenoma0").hits]
        assert scores == pytest.approx([hit.score for hit in before.hits], abs=1e-5)


def test_unlabelled_slides_are_marked_wherever_they_are_predicted(archive, strangers, capsys):
    archive.import_features(strangers, encoder="toy")
    odd, path = {path.stem for path in strangers}, archive.path / "bank.csv"
    assert odd <= unusual(archive) and len(unusual(archive) - odd) <= 3
    archive.cases.bank.export(path)
    table = pd.read_csv(path).set_index("slide_id")
    assert set(table.index[table.unusual]) == unusual(archive)
    assert (table.unsure == (table.confidence < 0.7)).all()
    assert table.content_id["odd0"] == archive.slide("odd0").content_id
    listed = run_json(capsys, "bank", "--unconfirmed", "--archive", archive.path)[1]
    assert odd <= {entry["slide_id"] for entry in listed if entry["unusual"]}
    assert odd <= {point.slide_id for point in archive.cases.bank.map() if point.unusual}
    hits = archive.similar("odd0", filter="none").hits
    assert [hit.unusual for hit in hits] == [True] * 5
    assert archive.cases.patches.similar(("odd0", 0))[0].unusual
    predictions = archive.cases.predictions(slide_ids=["odd3", "glioma11", "absent"])
    assert {name: one.unusual for name, one in predictions.items()} == {
        "odd3": True,
        "glioma11": False,
    }
    assert predictions["odd3"].doubts.startswith("unusual")
    assert archive.cases.predictions(slide_ids=list(predictions), quick=True) == predictions


@pytest.mark.parametrize(("label", "still_unusual"), [("GLIOMA", False), ("fat", True)])
def test_confirmed_slides_vouch_only_for_labels_that_the_model_has(label, still_unusual):
    known = [bag(LABELS[n % 4], n).mean(axis=0) for n in range(40)]
    odd = [bag("glioma", 500 + n).mean(axis=0) + 4 * (np.arange(16) > 8) for n in range(STRANGERS)]
    slides = [record(f"s{n}", LABELS[n % 4]) for n in range(40)]
    slides += [record("query"), *(record(f"odd{n}", label) for n in range(1, STRANGERS))]
    vectors = np.array(known + odd)
    described = Descriptions(vectors, vectors, np.zeros((len(slides), 4)))
    bank = Bank(slides, described, label_space(slides[:40], "label"))
    assert bank.predictions([40])[0].unusual == still_unusual


def test_a_bank_of_five_patients_with_many_slides_tells_a_misfit():
    slides = [record(f"s{n}", "ab"[n % 2], patient=f"p{n % 5}") for n in range(200)]
    vectors = np.array([bag(LABELS[n % 2], n).mean(axis=0) for n in range(202)])
    vectors[-1, 9:] += 4
    bank = bank_of([*slides, record("usual"), record("odd")], vectors)
    assert [one.unusual for one in bank.predictions([200, 201])] == [False, True]


def test_a_large_bank_keeps_its_rare_label_among_the_known_cases(monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_VOUCHING", 40)
    names = ["glioma"] * 600 + ["adenoma"] * 15
    slides = [record(f"s{n:03}", name) for n, name in enumerate(names)]
    vectors = np.array([bag(name, n).mean(axis=0) for n, name in enumerate(names)])
    assert sum(one.unusual for one in bank_of(slides, vectors).predictions(range(600, 615))) <= 3
