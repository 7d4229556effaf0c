import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from engine.evaluation.slide_baselines.cohort import barcodes, hamming
from engine.evaluation.slide_baselines.entropy import retccl, sish
from engine.evaluation.slide_baselines.hypergraph import hshr, hypergraph_similarity
from engine.evaluation.slide_baselines.nearest import yottixel
from engine.evaluation.slide_methods import BASELINES
from tests.support.evaluation import case


def patch(*falls, bits=64):
    """Features whose barcode has just those bits set."""
    steps = np.ones(bits)
    steps[list(falls)] = -1
    return np.concatenate([[0], np.cumsum(steps)])


def everyone(bank):
    return np.ones(len(bank), bool)


def test_a_barcode_marks_where_features_fall():
    codes = barcodes(
        np.array([patch(bits=130), patch(0, 129, bits=130), patch(0, 70, 71, bits=130)])
    )
    assert hamming(codes, codes).tolist() == [[0, 2, 3], [2, 0, 3], [3, 3, 0]]


def test_a_mosaic_keeps_a_twentieth_and_every_kind_of_tissue():
    rng = np.random.default_rng(0)
    kinds = np.array([patch(*range(start, start + 8)) for start in (0, 20, 40)])
    bag = kinds[np.repeat([0, 1, 2], [600, 300, 100])] + 0.01 * rng.normal(size=(1000, 65))
    slide = case("s", "a", bag, rng.uniform(0, 1e4, (1000, 3)))
    assert 40 <= len(slide.mosaic_codes) <= 55
    assert hamming(barcodes(kinds), slide.mosaic_codes).min(axis=1).tolist() == [0, 0, 0]
    assert 170 <= len(slide.mosaic_vectors) <= 200


def test_yottixel_ranks_by_the_median_of_minima():
    query = case("q", "a", [patch(0), patch(10), patch(*range(30, 50))])
    bank = [
        case("minima 1 1 1", "a", [patch(0, 1), patch(10, 11), patch(*range(30, 51))]),
        case("minima 0 0 21", "a", [patch(0), patch(10)]),
        case("minima 21 21 0", "a", [patch(*range(30, 50))]),
    ]
    assert yottixel(bank)(query, everyone(bank), 3) == [1, 0, 2]


def test_sish_trusts_a_bag_of_one_label_over_a_mixed_one():
    # Each query patch has two hits at distance 1: of two labels, and then of one.
    far = [case(f"far{n}", "c", [patch(*range(40, 60), n % 20)]) for n in range(36)]
    bank = [
        case("mixed", "a", [patch(0, 1, 2, 3)]),
        case("mixed too", "b", [patch(0, 1, 2, 4)]),
        case("pure", "b", [patch(20, 21, 22, 23)]),
        case("pure too", "b", [patch(20, 21, 22, 24)]),
        *far,
    ]
    query = case("q", "b", [patch(0, 1, 2), patch(20, 21, 22)])
    # The mixed bag favours a, against the two bags' pooled vote for b, and is dropped.
    assert sish(bank)(query, everyone(bank), 5) == [2, 3]


def test_retccl_names_the_best_hit_of_a_bags_majority_label():
    angles, labels = [1, 5, 10, 15, 80], "abbab"
    bank = [
        case(str(angle), label, [[np.cos(np.radians(angle)), np.sin(np.radians(angle))]])
        for angle, label in zip(angles, labels, strict=True)
    ]
    query = case("q", "a", [[1, 0]])
    assert retccl(bank)(query, np.array([1, 1, 1, 0, 1], bool), 5) == [1]
    assert retccl(bank)(query, np.array([1, 1, 0, 1, 1], bool), 5) == [0]


def test_hshr_similarity_is_the_sum_of_three_normalised_products():
    h = np.random.default_rng(0).uniform(size=(5, 5)) * np.triu(np.ones((5, 5)), -1)
    whole = sum(m / m.sum(axis=1, keepdims=True) for m in (h @ h.T, h.T @ h, h + h.T))
    assert hypergraph_similarity(sparse.csr_array(h), 2) == approx(whole[2])


def clustered_bank():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(2, 96))
    bags = [centres[n % 2] + 0.4 * rng.normal(size=(30, 96)) for n in range(17)]
    return [case(f"s{n}", "ab"[n % 2], bag) for n, bag in enumerate(bags)]


def test_a_slide_that_is_ruled_out_plays_no_part_in_hshrs_graph():
    bank = clustered_bank()
    allowed = np.arange(len(bank)) < 16
    assert hshr(bank)(bank[16], allowed, 5) == hshr(bank[:16])(bank[16], allowed[:16], 5)


@pytest.mark.parametrize("name", BASELINES)
def test_every_baseline_finds_the_querys_kind_among_the_allowed_only(name):
    bank = clustered_bank()
    rank = BASELINES[name](bank)
    found = rank(bank[0], np.arange(len(bank)) > 3, 5)
    assert found and set(found) <= {4, 6, 8, 10, 12, 14, 16}
    assert len(set(found)) == len(found) <= 5


@pytest.mark.parametrize("name", BASELINES)
def test_every_baseline_copes_with_one_patch_and_with_identical_patches(name):
    bank = [case("one", "a", [[1, 3, 2]]), case("same", "b", [[3, 1, 2]] * 40)]
    assert BASELINES[name](bank)(bank[1], np.array([True, False]), 5) == [0]
