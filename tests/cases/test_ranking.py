from dataclasses import replace

import numpy as np
import pytest

from engine.cases.explaining import matching_patches
from engine.cases.mapping import flat_map
from engine.cases.ranking import Bank, Query
from engine.learning.labels import label_space
from engine.learning.model import Descriptions
from tests.support.cases import record

LABELS = label_space([record("x", "a", site="lung"), record("y", "b", site="lung")], "label")


def described(degrees, chances_of_a):
    angles, chances = np.radians(degrees), np.array(chances_of_a)
    vectors = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    return Descriptions(3 * vectors, vectors, np.log(np.column_stack([chances, 1 - chances])))


def query(chance_of_a, label=None):
    return Query(record("query", label), described([0], [chance_of_a]))


@pytest.fixture
def bank():
    """Slide 0 looks most like the query, but it and slide 4 are predicted to be `b`."""
    slides = [record(f"s{n}") for n in range(5)]
    return Bank(slides, described([5, 10, 20, 30, 60], [0.01, 0.99, 0.99, 0.99, 0.01]), LABELS)


def test_no_filter_ranks_by_cosine(bank):
    ranking = bank.rank(query(0.99), 9, "none")
    assert ranking.rows.tolist() == [0, 1, 2, 3, 4]
    assert ranking.scores == pytest.approx(np.cos(np.radians([5, 10, 20, 30, 60])))


def test_sr_follows_the_prediction_and_ci_the_true_label(bank):
    assert bank.rank(query(0.6, "b"), 5, "sr").rows.tolist() == [1, 2, 3]
    assert bank.rank(query(0.6, "b"), 5, "ci").rows.tolist() == [0, 4]


def test_auto_keeps_the_rival_label_only_while_it_is_plausible(bank):
    assert bank.rank(query(0.95), 3).rows.tolist() == [1, 2, 3]
    assert bank.rank(query(0.7), 3).rows.tolist() == [1, 2, 0]


def test_auto_believes_the_banks_confirmed_labels_but_never_the_querys(bank):
    confirmed = replace(bank, slides=[record("s0", "a"), *bank.slides[1:]])
    assert confirmed.rank(query(0.95, "b"), 3).rows.tolist() == [0, 1, 2]
    assert replace(confirmed, uses_confirmed=False).rank(query(0.95), 3).rows.tolist() == [1, 2, 3]


def test_a_site_rules_out_only_labels_that_were_seen_elsewhere():
    seen = [record("1", "a", site="Lung"), record("2", "b", site="skin"), record("3", "c")]
    asked = [record("q", site=site) for site in ("lung", "bone", None)]
    probabilities = label_space(seen, "label").probabilities(np.zeros((3, 3)), asked)
    assert probabilities == pytest.approx(np.array([[0.5, 0, 0.5], [1 / 3] * 3, [1 / 3] * 3]))


def test_matching_patches_are_attended_and_used_once():
    first, second = np.eye(4), np.eye(4)[[1, 0, 3, 2]] + 0.1 * np.eye(4)[0]
    attention = np.array([0.4, 0.4, 0.1, 0.1])
    pairs = matching_patches((first, second), (attention, attention), 2)
    assert [pair[:2] for pair in pairs] == [(0, 1), (1, 0)]


@pytest.mark.parametrize("each", [10, 250])
def test_the_map_parts_tight_labels_without_shrinking_them_to_dots(each):
    labels = np.repeat(np.arange(3), each)
    noise = np.random.default_rng(0).normal(0, 0.002, (len(labels), 16))
    places = flat_map(np.eye(16)[labels] + noise)
    gaps, same = np.linalg.norm(places[:, None] - places, axis=-1), labels[:, None] == labels
    assert 0.02 < gaps[same].mean() / gaps[~same].mean() < 0.5


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_a_few_identical_slides_have_a_map(count):
    places = flat_map(np.ones((count, 4)))
    assert places.shape == (count, 2) and np.isfinite(places).all()
