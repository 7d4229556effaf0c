from dataclasses import replace

import pytest

from engine.errors import SlideScoutError
from engine.evaluation.slide_protocols import design
from engine.learning import training
from engine.records.experiments import SLIDE_METHODS, SlideSettings
from engine.records.slides import SlideLabels
from tests.support.evaluation import overall

MEAN = SlideSettings(["mean"], "leave-one-out")


def measure(archive, settings):
    run = archive.experiments.slides(settings)
    return run, archive.experiments.runs.figures(run), archive.experiments.runs.trials(run)


def pairs(archive, trials):
    return [
        (archive.slide(t.query.slide_id), archive.slide(h.slide_id)) for t in trials for h in t.hits
    ]


def test_the_papers_split_runs_every_method_and_leaves_the_bank_alone(cohort):
    before = cohort._store.database.revision()
    run, figures, trials = measure(cohort, SlideSettings(quick=True))
    assert run.settings["protocol"] == "split"
    assert overall(figures, "mMV@1") == {name: 1.0 for name in SLIDE_METHODS if name != "urica"}
    assert {(q.value("split"), hit.value("split")) for q, hit in pairs(cohort, trials)} == {
        ("test", "val")
    }
    assert {f.subset for f in figures if f.split_by == "site"} == {"Brain", "Pulmonary"}
    notes = " ".join(run.notes)
    assert "Left out: urica" in notes and "clear-ci-oracle: it is told" in notes
    assert cohort._store.database.revision() == before
    assert cohort.cases.model() is None


def test_no_model_is_scored_on_a_patient_that_it_learnt_from(cohort, monkeypatch):
    train, taught = training.train_model, []

    def spy(slides, *args, **options):
        taught.append({slide.patient for slide in slides})
        return train(slides, *args, **options)

    monkeypatch.setattr(training, "train_model", spy)
    monkeypatch.setattr("engine.learning.fitting._MOST_EPOCHS", 1)
    _, _, trials = measure(cohort, replace(MEAN, methods=["auto"], quick=True))
    rounds = design("leave-one-out", cohort.slides(), "label", 0).rounds
    assert len(trials) == 64 and len(taught) == len(rounds)
    for one, patients in zip(rounds, taught, strict=True):
        assert patients.isdisjoint(cohort.slides()[at].patient for at in one.queries)


def test_leaving_the_hospital_out_shows_that_similarity_finds_hospitals(cohort):
    _, anywhere, trials = measure(cohort, MEAN)
    assert all(query.patient != hit.patient for query, hit in pairs(cohort, trials))
    _, elsewhere, trials = measure(cohort, replace(MEAN, other_hospitals=True))
    assert all(query.hospital != hit.hospital for query, hit in pairs(cohort, trials))
    # A quarter of each label's patients are at the other label's hospital, with one other like
    # them: 2 slides, which 3 of the other label outvote. Elsewhere there are always 4 or more.
    assert overall(anywhere, "mMV@5") == {"mean": 0.75}
    assert overall(elsewhere, "mMV@5") == {"mean": 1.0}


def test_hits_stay_within_the_site_unless_told_otherwise(cohort):
    def strays(settings):
        found = pairs(cohort, measure(cohort, settings)[2])
        return sum(
            (query.label in ("GBM", "LGG")) != (hit.label in ("GBM", "LGG")) for query, hit in found
        )

    assert strays(MEAN) == 0 < strays(replace(MEAN, same_site=False))


def test_a_split_is_dealt_by_patient_and_by_seed_where_none_is_stated(cohort):
    slides = [replace(slide, columns={}) for slide in cohort.slides()]
    plans = [design("split", slides, "label", seed) for seed in (0, 0, 1)]
    parts = plans[0].bank, plans[0].rounds[0].queries, plans[0].rounds[0].training
    patients = [{slides[at].patient for at in part} for part in parts]
    assert sum(map(len, patients)) == len(set.union(*patients)) == 32
    assert plans[0].bank.tolist() == plans[1].bank.tolist() != plans[2].bank.tolist()


def test_anchors_vote_and_training_is_left_out_where_labels_are_too_few(archive):
    run, figures, _ = measure(archive, SlideSettings(same_site=False))
    assert overall(figures, "mMV@1")["urica"] == 1.0
    assert "auto" not in run.settings["methods"]
    assert any(note.startswith("Left out: clear, clear-sr") for note in run.notes)


def test_a_query_with_nothing_to_find_is_left_out_and_counted(cohort):
    cohort.edit("b00", SlideLabels(site="Elbow"))
    run, _, trials = measure(cohort, MEAN)
    assert len(trials) == 63
    assert any(note.startswith("1 queries had no slide") for note in run.notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": ["magic"]}, "no slide method 'magic'"),
        ({"methods": ["urica"]}, "urica cannot be evaluated"),
        ({"protocol": "random"}, "no protocol 'random'"),
        ({"target": "grade"}, "labels in the column 'grade'"),
        ({"seed": -1}, "seed cannot be -1"),
    ],
)
def test_bad_settings_are_refused_and_nothing_is_stored(cohort, changes, message):
    with pytest.raises(SlideScoutError, match=message):
        cohort.experiments.slides(replace(MEAN, **changes))
    assert cohort.experiments.runs.latest() == []


def test_the_target_may_be_spelt_as_in_the_table(cohort):
    assert measure(cohort, replace(MEAN, target="Label"))[0].settings["target"] == "label"


def test_a_quick_run_copes_with_labels_that_one_patient_has(cohort, monkeypatch):
    monkeypatch.setattr("engine.learning.fitting._MOST_EPOCHS", 1)
    for number, slide in enumerate(cohort.slides()[::8]):
        cohort.edit(slide.slide_id, SlideLabels(patient=f"rare {number}", label=f"rare {number}"))
    _, _, trials = measure(cohort, replace(MEAN, methods=["auto"], quick=True))
    assert [trial.query.slide_id for trial in trials] == [s.slide_id for s in cohort.slides()]


def test_a_quick_run_samples_its_queries(cohort, monkeypatch):
    monkeypatch.setattr("engine.evaluation.slide_experiment._MOST_QUICK_QUERIES", 10)
    run, _, trials = measure(cohort, replace(MEAN, quick=True))
    assert len(trials) == 10 and "Only 10 of the 64" in run.notes[0]
