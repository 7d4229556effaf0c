import pytest
from pytest import approx

from engine.archive import Archive
from engine.errors import SlideScoutError
from engine.records.experiments import StudySettings
from engine.records.studies import shown_order
from tests.support.evaluation import overall


@pytest.fixture
def study(archive):
    return archive.experiments.studies.create(StudySettings(cases_a_site=1))[0]


def test_each_rater_and_case_has_its_own_lasting_order():
    orders = [shown_order(0, number, rater) for number in range(200) for rater in "ab"]
    assert shown_order(0, 0, "a") == orders[0] != orders[1]
    for place in range(5):
        assert 55 < sum(order[place] == 0 for order in orders) < 105


def test_a_study_is_blinded_resumed_and_scored_in_the_searchs_order(archive, study):
    studies = archive.experiments.studies
    state = studies.state(study)
    assert (state.ratings, studies.figures(state)) == ([], [])
    assert {case.site for case in state.cases.values()} == {"colon", "node"}
    first, second = state.remaining("Rater 1")
    searched = state.cases[first.number].hits
    assert first.hits != searched and set(first.hits) == set(searched)
    assert all(hit.slide_id != first.query.slide_id for hit in first.hits)

    ranks = [searched.index(hit) + 1 for hit in first.hits]
    studies.rate(study, first.number, "Rater 1", [0] * 5, ranks)
    studies.rate(study, first.number, "Rater 1", [11 - rank for rank in ranks], ranks)

    state = Archive.open(archive.path).experiments.studies.state(study)
    assert state.remaining(" rater  1") == [second]
    assert len(state.remaining("Rater 2")) == 2
    (row,) = state.rows()
    assert (row["scores"], row["ranks"]) == ([10, 9, 8, 7, 6], [1, 2, 3, 4, 5])
    for metric, value in {"order_quality": 1, "mean_similarity": 8, "consistency": 0.8}.items():
        assert overall(studies.figures(state), metric) == approx({"dense-resnet18": value})


def test_bad_ratings_are_refused_and_a_removed_slide_takes_its_cases(archive, study):
    studies, ranks = archive.experiments.studies, [1, 2, 3, 4, 5]
    for rater, scores, ranked, message in [
        ("r", [5, 5, 5, 5, None], ranks, "a score from 0 to 10"),
        ("r", [5, 5, 5, 5, 11], ranks, "a score from 0 to 10"),
        ("r", [5] * 5, [1, 1, 3, 4, 5], "each rank from 1 to 5 once"),
        (" ", [5] * 5, ranks, "needs a name"),
    ]:
        with pytest.raises(SlideScoutError, match=message):
            studies.rate(study, 1, rater, scores, ranked)
    studies.rate(study, 1, "r", [5] * 5, ranks)
    archive.remove(studies.state(study).cases[1].query.slide_id)
    assert studies.state(study).ratings == [] and 1 not in studies.state(study).cases
    with pytest.raises(SlideScoutError, match="left the study"):
        studies.rate(study, 1, "r", [5] * 5, ranks)
    studies.delete(study)
    assert studies.latest() == []
