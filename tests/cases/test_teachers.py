"""No figure counts a patient whose labels went into the features."""

from dataclasses import replace

import duckdb
import pytest

from engine.errors import SlideScoutError
from engine.records.experiments import SlideSettings
from engine.sets.teachers import why_make_again
from engine.store.bank import BankTables
from engine.store.migrations import _hold_out

CLAM = "clam-0"
MEAN = SlideSettings(["mean"], "leave-one-out")


def teach(archive, slide_ids):
    (features,) = archive._store.catalog.snapshot().sets.values()
    features = replace(features, selector=CLAM)
    archive._store.catalog.save_set(features)
    BankTables(archive._store.database).save_learnt_from(CLAM, slide_ids)
    return features


@pytest.mark.usefixtures("brief_training")
def test_a_teachers_patient_is_in_no_figure(archive):
    teach(archive, {"glioma8"})
    assert archive.train().held_out_slides == 6
    held_out = {slide.slide_id: slide.held_out_label for slide in archive.cases.bank.slides()}
    assert held_out["adenoma9"] and not held_out["glioma9"]
    trials = archive.experiments.runs.trials(archive.experiments.slides(MEAN))
    asked = {trial.query.slide_id for trial in trials}
    assert len(asked) == 38 and asked.isdisjoint({"glioma8", "glioma9"})


def test_with_no_unseen_patient_there_is_no_figure(archive):
    teach(archive, {slide.slide_id for slide in archive.slides()})
    for measure in (archive.train, lambda: archive.experiments.slides(MEAN)):
        with pytest.raises(SlideScoutError, match="No patient is left to score"):
            measure()


def test_a_teacher_removed_during_training_is_not_written_back(archive):
    archive.remove("glioma10")
    features = teach(archive, {"glioma0", "glioma10"})
    assert BankTables(archive._store.database).learnt_from([CLAM]) == {"glioma0"}
    assert "since been removed" in why_make_again(archive._store.catalog.snapshot(), features)
    with pytest.raises(SlideScoutError, match="Encode the patches again"):
        archive.train()


def test_in_release_1_everyone_outside_test_is_taken_to_have_taught():
    tuned = f"{'a' * 32}.safetensors"
    with duckdb.connect() as connection:
        connection.execute(f"""
            CREATE TABLE model_slides (set_name VARCHAR, slide_id VARCHAR, part VARCHAR);
            CREATE TABLE embedding_sets AS FROM (VALUES
                ('{CLAM}', 'uni.safetensors'), (NULL, 'encoders/{tuned}'), (NULL, NULL)
            ) AS sets(selector, weights);
            CREATE TABLE slides AS SELECT *, slide_id AS content_id, true AS has_pixels FROM (VALUES
                ('tested', 'p', '{{"split": "Test"}}'), ('sister', 'p', '{{}}'),
                ('taught', NULL, '{{}}')
            ) AS slides(slide_id, patient, columns);
        """)
        _hold_out(connection)
        found = connection.execute("SELECT set_name, slide_id FROM model_slides").fetchall()
    assert sorted(found) == [(tuned, "taught"), (CLAM, "taught")]
