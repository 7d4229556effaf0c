import pytest

from engine.dashboard.slides.encoders import _verdict
from engine.records.runs import Figure
from tests.support.dashboard_archives import click, labelled, rerun, visit, words
from tests.support.dashboard_tasks import wait_until


def test_a_role_is_given_to_another_set_in_a_job(feature_archive, features_folder):
    feature_archive.import_features(features_folder, encoder="other")
    app = visit(feature_archive, "archive", view="Sets")
    assert "Used to find similar slides." in words(app)
    assert labelled(app.selectbox, "To find similar tissue").disabled
    rerun(labelled(app.selectbox, "To find similar slides").select("imported-toy"))
    click(app, "Use this set")
    (job,) = feature_archive.jobs.latest()
    assert wait_until(feature_archive.jobs, job).state == "done"
    assert feature_archive.sets.serving("slide").name == "imported-toy"


def test_a_set_is_removed_after_asking(feature_archive):
    app = click(visit(feature_archive, "archive", view="Sets"), "Remove")
    assert feature_archive.embedding_sets() == ["imported-toy"]
    labelled(app.button, "Remove").click()  # A test reruns the page, not only the dialog.
    click(app, "Remove the set")
    assert (feature_archive.embedding_sets(), len(feature_archive.slides())) == ([], 26)


@pytest.mark.usefixtures("brief_training")
def test_a_model_that_learnt_from_a_removed_slide_says_so_until_it_is_trained(feature_archive):
    assert "since been removed" not in words(visit(feature_archive, "memory_bank"))
    taught = min(feature_archive.cases.model().trained_on)
    app = click(visit(feature_archive, "archive", slide=taught), "Remove")
    labelled(app.button, "Remove").click()
    assert "learnt from" in words(click(app, "Remove 1 slide"))
    assert "since been removed" in words(visit(feature_archive, "memory_bank"))
    feature_archive.train()
    assert not feature_archive.cases.model().outdated


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [(0.01, 0.2, "Better"), (0, 0.2, "No clear"), (-0.2, -0.01, "Worse"), (None, None, "Too few")],
)
def test_an_encoder_is_called_better_only_if_its_interval_says_so(low, high, said):
    assert _verdict(Figure("", "", "", "", 0.1, low, high))[0].startswith(said)
