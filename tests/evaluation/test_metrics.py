import math

import numpy as np
import pytest
from pytest import approx

from engine.evaluation import metrics
from engine.evaluation.figures import paired_difference, summarise
from engine.evaluation.trials import site_of
from engine.geometry import Region, iou
from engine.records.published import published
from engine.records.runs import Place, Trial, result_rows, worst_first
from engine.records.slides import SlideRecord
from tests.support.evaluation import trial


def test_region_metrics_average_over_k_places_and_a_missing_hit_scores_nothing():
    square = Region(0, 0, 2, 2)
    # Turned by 45°, the two share a regular octagon of area 8(√2 - 1). Shifted by half, 2 of 6.
    overlaps = [iou(square, Region(0, 0, 2, 2, angle=45)), iou(square, Region(1, 0, 2, 2))]
    assert overlaps == approx([math.sqrt(0.5), 1 / 3])
    scores = metrics.region_scores(overlaps, [0.9, 0.6])
    assert [scores[f"mIoU@{k}"] for k in (1, 3, 5)] == approx([0.70711, 0.34681, 0.20809], abs=1e-5)
    assert [scores[f"mSim@{k}"] for k in (1, 3, 5)] == approx([0.9, 0.5, 0.3])


def test_votes_and_ndcg_of_one_ranked_list():
    scores = metrics.slide_scores("a", ["b", "a", "a", "b", "b"])
    for name in ("mMV", "Acc_MV"):
        assert [scores[f"{name}@{k}"] for k in (1, 3, 5)] == [0, 1, 0]
    # Ranks 1 to 5 are worth 1, 0.6309, 0.5, 0.4307 and 0.3869.
    expected = [0, 1.1309 / 2.1309, 1.1309 / 2.9485]
    assert [scores[f"NDCG@{k}"] for k in (1, 3, 5)] == approx(expected, abs=1e-4)


def test_a_short_list_is_held_against_k_relevant_hits():
    assert metrics.slide_scores("a", ["a"])["NDCG@3"] == approx(1 / 2.1309, abs=1e-4)
    assert set(metrics.slide_scores("a", []).values()) == {0}


def test_a_tied_vote_goes_to_the_nearer_hit_and_no_label_has_no_vote():
    assert metrics.majority(["b", "a", "a", "b", "c"]) == "b"
    assert metrics.majority([None, None, "a"]) == "a"


def test_label_precision():
    scores = metrics.precision_scores("a", ["a", None, "b", "a"])
    assert list(scores.values()) == approx([1, 1 / 3, 2 / 5])


def test_reader_metrics():
    # Ranks 2 1 3 5 4 invert 2 of 10 pairs. The scores differ by 0+2+2+8 + 2+2+8 + 0+6 + 6 = 36.
    scores = metrics.reader_scores([8, 8, 6, 6, 0], [2, 1, 3, 5, 4])
    assert scores == approx({"order_quality": 0.8, "mean_similarity": 5.6, "consistency": 0.64})
    assert metrics.reader_scores([5] * 5, [5, 4, 3, 2, 1])["order_quality"] == 0


def test_figures_by_site_subtype_and_overall():
    trials = [
        trial(0, "p", "lung", "a", x=1.0, mTPQ=0.1),
        trial(1, "q", "lung", "b", x=0.0, mTPQ=0.2),
        trial(2, "q", "skin", "b", x=0.5, mTPQ=0.6),
    ]
    rows = {row["subset"]: row for row in result_rows(summarise(trials, 0))}
    assert {name: row["x"] for name, row in rows.items()} == approx(
        {"All": 0.5, "lung": 0.5, "skin": 0.5, "a": 1, "b": 0.25}
    )
    assert (rows["All"]["queries"], rows["All"]["patients"]) == (3, 2)
    assert rows["All"]["mTPQ"] == approx(0.3)
    assert "x_low" not in rows["b"], "one patient gives no interval"


def test_the_interval_matches_the_binomial_and_is_seeded():
    trials = [trial(n, f"p{n}", x=float(n % 2)) for n in range(400)]
    figure = summarise(trials, 0)[0]
    assert (figure.low, figure.high) == approx((0.451, 0.549), abs=0.008)  # 0.5 ± 1.96 × 0.025
    assert summarise(trials, 0) == summarise(trials, 0) != summarise(trials, 1)


def test_patients_are_resampled_not_their_queries():
    # 16 patients, each with 25 queries that agree: 0.5 ± 1.96 × 0.125, not ± 0.05.
    figure = summarise([trial(n, f"p{n % 16}", x=float(n % 2)) for n in range(400)], 0)[0]
    assert (figure.low, figure.high) == approx((0.25, 0.75), abs=0.07)


def test_a_metric_that_some_queries_lack_counts_only_the_rest():
    trials = [trial(0, "p", x=1.0), trial(1, "q", x=0.0, y=0.2), trial(2, "r", x=0.0, y=0.4)]
    y = summarise(trials, 0, ["overall"])[1]
    assert (y.value, y.low, y.high, y.queries) == approx((0.3, 0.2, 0.4, 2))


def test_a_paired_difference_uses_shared_queries_and_cancels_their_spread():
    values = np.random.default_rng(0).uniform(0, 0.9, 30).tolist()
    first = [trial(n, f"p{n}", x=value + 0.1) for n, value in enumerate(values)]
    second = [trial(n, f"p{n}", x=value) for n, value in enumerate(values)][10:]
    change = paired_difference(first, second, "x", 0)
    assert (change.value, change.low, change.high, change.queries) == approx((0.1, 0.1, 0.1, 20))
    assert paired_difference(first[:10], second, "x", 0) is None


def test_the_worst_query_is_the_lowest_scored_or_the_slowest():
    trials = [trial(0, "p", x=0.9, mTPQ=3.0), trial(1, "p", x=0.1, mTPQ=1.0), trial(2, "p")]
    assert [t.query.slide_id for t in worst_first(trials, "x")] == ["s1", "s0"]
    assert [t.query.slide_id for t in worst_first(trials, "mTPQ")] == ["s0", "s1"]


def test_a_trial_survives_storage_with_numpy_numbers_in_it():
    place = Place("é/1", None, Region(np.float32(1.5), 2, 3, 4, 5, np.True_))
    kept = Trial("m", place, "p", "site", {"x": np.float64(0.25)}, (place, Place("b", "=1")))
    assert Trial.from_json(kept.to_json()) == kept


@pytest.mark.parametrize(
    ("fields", "site"),
    [
        ({"label": "TCGA-KIRC"}, "Urinary"),
        ({"label": "tumor", "columns": {"project": "THYM"}}, "Hematopoietic"),
        ({"label": "KIRC", "site": "Kidney"}, "Kidney"),
        ({"label": "benign"}, "No site"),
    ],
)
def test_project_codes_give_the_papers_sites(fields, site):
    assert site_of(SlideRecord("s", "s", "s", **fields)) == site


def test_published_figures_name_their_source():
    (source, urica), (_, clear) = published("mMV@5").items()
    values = {(f.method, f.subset): f.value for f in urica + clear}
    assert (values["URICA", "Pulmonary"], values["SR", "BRACS-2"]) == (0.9926, 0.5172)
    assert "Table 2" in source
    assert published("mTPQ") == {}
