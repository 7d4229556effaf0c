import numpy as np
import pandas as pd
import pytest

from engine import Archive
from engine.errors import SlideScoutError
from engine.records.slides import SlideLabels
from tests.support.cases import LABELS, SITES, bag


def ids(result):
    return [hit.slide_id for hit in result.hits]


@pytest.fixture
def newcomer(tmp_path):
    np.save(tmp_path / "new.npy", bag("glioma", 999))
    return tmp_path / "new.npy"


def test_search_needs_no_training_but_its_filters_do(untrained):
    result = untrained.similar("glioma11")
    assert (result.predicted_label, result.confidence) == (None, None)
    assert [name.rstrip("0123456789") for name in ids(result)] == ["glioma"] * 5
    with pytest.raises(SlideScoutError, match="Train the slide model"):
        untrained.similar("glioma11", filter="sr")


def test_training_predicts_for_all_and_records_what_it_saw(trained):
    model = Archive.open(trained.path).cases.model()
    assert model.trained_on == {f"{label}{n}" for label in LABELS for n in range(6)}
    assert model.validated_on == {f"{label}{n}" for label in LABELS for n in (6, 7)}
    assert model.report.scores.confusion == (2 * np.eye(4)).tolist()
    predicted = {name: found.label for name, found in trained.cases.predictions().items()}
    assert predicted == {f"{label}{n}": label for label in LABELS for n in range(12)}
    assert trained.slide("glioma11").label is None


def test_the_querys_patient_is_left_out_unless_asked_for(trained):
    others = set(ids(trained.similar("glioma0", k=100)))
    assert len(others) == 46
    everyone = set(ids(trained.similar("glioma0", k=100, include_own_patient=True)))
    assert everyone - others == {"glioma1"}


def test_a_site_narrows_the_search_and_the_prediction(trained):
    own = trained.similar("glioma0", k=100, same_site=True)
    assert {hit.site for hit in own.hits} == {"brain"}
    assert set(own.probabilities) == {"glioma", "meningioma"}
    moved = trained.similar("glioma0", site="Colon")
    assert {hit.site for hit in moved.hits} == {SITES[moved.predicted_label]} == {"colon"}


def test_ci_takes_the_label_it_is_given_and_owns_up_to_it(trained):
    result = trained.similar("glioma11", filter="ci", label="Adenoma")
    assert {hit.predicted_label for hit in result.hits} == {"adenoma"}
    assert "oracle" in result.notes[0]
    with pytest.raises(SlideScoutError, match="needs the query's true label"):
        trained.similar("glioma11", filter="ci")


def test_a_queried_file_joins_once_with_a_prediction_and_no_label(archive, newcomer):
    first, second = archive.similar(newcomer), archive.similar(newcomer)
    assert (first.joined, second.joined) == (True, False)
    assert ids(first) == ids(second)
    entries = Archive.open(archive.path).cases.bank.entries()
    assert len(entries) == 49
    assert (entries[0].slide_id, entries[0].by_query) == ("new", True)
    assert (entries[0].label, entries[0].predicted_label) == (None, "glioma")
    assert "new" in ids(archive.similar("glioma0", k=12))


def test_a_query_can_stay_out_of_the_bank(trained, newcomer):
    result = trained.similar(newcomer, remember=False)
    assert (result.slide_id, result.predicted_label, result.unusual) == (None, "glioma", False)
    assert len(trained.slides()) == 48


@pytest.mark.parametrize("state", ["untrained", "trained"])
def test_a_slide_unlike_the_bank_is_flagged(state, request, tmp_path):
    archive = request.getfixturevalue(state)
    np.save(tmp_path / "odd.npy", bag("glioma", 5) + 4 * (np.arange(16) > 8))
    assert archive.similar(tmp_path / "odd.npy", remember=False).unusual
    assert sum(archive.similar(f"glioma{n}").unusual for n in range(12)) == 0


def test_an_entry_can_be_confirmed_corrected_and_removed(archive):
    bank = archive.cases.bank
    assert bank.confirm("glioma11") == archive.slide("glioma11").label == "glioma"
    bank.confirm("glioma11", "meningioma")
    with pytest.raises(SlideScoutError, match="a prediction does not replace"):
        bank.confirm("glioma11")
    (entry,) = (entry for entry in bank.entries() if entry.slide_id == "glioma11")
    assert (entry.label, entry.predicted_label) == ("meningioma", "glioma")
    archive.remove("glioma11")
    assert len(archive.similar("glioma0", k=100).hits) == 45


@pytest.mark.usefixtures("brief_training")
def test_the_old_model_serves_until_the_new_one_is_whole(archive):
    reader = Archive.open(archive.path)
    served = set()

    def look(progress):
        served.add(reader.similar("glioma11").predicted_label)

    archive.train(target="Behaviour", on_progress=look)
    assert served == {"glioma"}
    result = reader.similar("glioma11")
    assert (result.target, result.predicted_label) == ("behaviour", "malignant")
    assert {hit.label for hit in result.hits} <= {"malignant", None}


def test_a_cancelled_training_changes_nothing(archive):
    def cancel(progress):
        if progress.fraction > 0.14:
            raise KeyboardInterrupt

    before = archive.cases.predictions()
    with pytest.raises(KeyboardInterrupt):
        archive.train(target="behaviour", on_progress=cancel)
    assert Archive.open(archive.path).cases.predictions() == before


def test_the_export_holds_the_vectors_that_are_ranked(trained, tmp_path):
    trained.cases.bank.export(tmp_path / "bank.parquet")
    table = pd.read_parquet(tmp_path / "bank.parquet").set_index("slide_id")
    assert (table.label.isna().sum(), table.predicted_label.isna().sum()) == (8, 0)
    best = trained.similar("glioma0", filter="none").hits[0]
    one, other = table.vector["glioma0"], table.vector[best.slide_id]
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    assert best.score == pytest.approx(cosine, abs=1e-5)


def test_the_map_puts_like_slides_together(trained):
    points = trained.cases.bank.map()
    places = np.array([(point.x, point.y) for point in points])
    gaps = np.linalg.norm(places[:, None] - places, axis=-1)
    same = np.array([[a.predicted_label == b.predicted_label for a in points] for b in points])
    assert gaps[same].mean() < gaps[~same].mean() / 2


def test_patch_mode_finds_one_patch_in_an_unlike_slide(archive, tmp_path):
    host = bag("adenoma", 7)
    host[4] = bag("glioma", 200)[3]
    np.save(tmp_path / "host.npy", host)
    archive.import_features(tmp_path / "host.npy", encoder="toy")
    best = archive.cases.patches.similar(("glioma0", 3))[0]
    assert (best.patch.slide_id, best.patch.index, best.predicted_label) == ("host", 4, "adenoma")
    assert best.score == pytest.approx(1)


def test_files_of_the_wrong_kind_are_refused_and_do_not_join(trained, tmp_path):
    np.save(tmp_path / "narrow.npy", np.ones((3, 5)))
    for source, cause in [("narrow.npy", "5 values"), ("absent", "neither"), ("", "folder")]:
        with pytest.raises(SlideScoutError, match=cause):
            trained.similar(tmp_path / source)
    assert len(trained.slides()) == 48


def test_a_rewritten_query_file_leaves_the_earlier_slide_alone(archive, newcomer):
    archive.similar(newcomer, patient="p")
    archive.cases.bank.confirm("new")
    before = archive.slides()
    np.save(newcomer, bag("adenoma", 998, patches=13))
    result = archive.similar(newcomer)
    assert (result.slide_id, result.joined, result.predicted_label) == (None, False, "adenoma")
    assert "taken the place of new" in result.notes[0]
    assert archive.slides() == before
    assert archive.similar("new").predicted_label == "glioma"


def test_a_query_names_its_set_if_several_fit_and_joins_no_namesake(archive, tmp_path):
    np.save(tmp_path / "other.npy", bag("adenoma", 997))
    np.save(tmp_path / "glioma0.npy", bag("adenoma", 998))
    archive.import_features(tmp_path / "other.npy", encoder="second")
    with pytest.raises(SlideScoutError, match=r"imported-second, imported-toy.*Name the set"):
        archive.similar(tmp_path / "glioma0.npy")
    result = archive.similar(tmp_path / "glioma0.npy", embedding_set="imported-second")
    assert result.joined and archive.slide(result.slide_id).label is None
    assert archive.similar(tmp_path / "glioma0.npy").slide_id == result.slide_id != "glioma0"


@pytest.mark.parametrize(("state", "kept"), [("untrained", "sr"), ("trained", "ci")])
def test_a_refused_query_does_not_join(state, kept, request, newcomer):
    archive = request.getfixturevalue(state)
    with pytest.raises(SlideScoutError, match=f"{kept} filter needs"):
        archive.similar(newcomer, filter=kept)
    assert len(archive.slides()) == 48


def test_confirming_in_another_case_makes_no_new_class(archive):
    assert archive.cases.bank.confirm("glioma11", " GLIOMA") == "glioma"
    assert archive.cases.bank.confirm("glioma10", "Other") == "Other"
    assert archive.slide("glioma11").label == "glioma"


def test_a_seed_that_numpy_would_refuse_is_named(untrained):
    with pytest.raises(SlideScoutError, match="seed cannot be -1"):
        untrained.train(seed=-1)


def test_a_label_that_says_not_known_is_none_and_another_case_agrees(archive):
    assert archive.cases.bank.confirm("glioma0", "N/A") == ""
    archive.edit("glioma1", SlideLabels(label="GLIOMA"))
    slides = {slide.slide_id: slide for slide in archive.cases.bank.slides()}
    assert (slides["glioma0"].label, slides["glioma1"].disputed) == (None, False)
    assert archive.cases.bank.confirm("glioma1") == "glioma"
