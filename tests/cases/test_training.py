from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from engine.learning.bags import REDUCED_WIDTH, fit_standardiser
from engine.learning.model import SlideModel
from engine.learning.networks import AttentionMIL, Clam, clustering_loss
from engine.learning.packing import pack, unpack
from engine.learning.ridge import fit_ridge
from engine.learning.scores import calibration_error
from engine.learning.splits import Split, split_slides
from engine.learning.temperature import fit_head_weights
from engine.learning.training import train_model, train_selector
from tests.support.cases import LABELS, bag, needle_bag, record


@pytest.fixture(scope="module")
def needles():
    """One slide in four is a tumour, and two patches of its forty show it."""
    tumours = [n % 4 == 0 for n in range(200)]
    splits = ["train"] * 120 + ["val"] * 40 + ["test"] * 40
    slides = [
        record(f"s{n}", "tumour" if tumours[n] else "normal", splits[n]) for n in range(len(splits))
    ]
    split = split_slides(slides, "label", 0)
    bags = [needle_bag(tumour, n) for n, tumour in enumerate(tumours)]
    return slides, bags, Split("label", split.folds[:1], split.test)


@pytest.fixture(scope="module")
def needle_training(needles):
    return train_model(*needles)


def test_attention_finds_a_rare_class_in_a_few_patches(needle_training):
    model, report, _ = needle_training
    assert (report.held_out, report.scores.slides) == ("test", 40)
    assert report.scores.balanced_accuracy >= 0.9
    shares = [model.attention(needle_bag(True, seed))[:2].sum() for seed in range(500, 510)]
    assert np.median(shares) > 0.5


def test_z_is_the_attention_weighted_sum_of_the_encoders_features(needle_training):
    model, bag = needle_training[0].as_in_paper(), needle_bag(True, 500, patches=5000)
    description = model.describe(bag)
    assert description.pooled[0] == pytest.approx(model.attention(bag) @ bag, abs=1e-3)
    own_logits = model.networks[0].attend(model.standardiser.apply(bag)).logits
    assert description.logits[0] == pytest.approx(own_logits)


def test_the_seed_decides_the_model_and_test_slides_do_not(needles, needle_training):
    slides, bags, split = needles
    other_tests = [*bags[:160], *(-one for one in bags[160:])]
    again, *_ = train_model(slides, other_tests, split)
    restored = unpack(SlideModel, pack(needle_training[0]))
    assert np.array_equal(again.describe(bags[0]).logits, restored.describe(bags[0]).logits)


def test_four_slides_of_one_vector_each_train_but_earn_little_confidence():
    slides = [record(f"s{n}", "ab"[n % 2]) for n in range(4)]
    bags = [bag(LABELS[n % 2], n).mean(axis=0, keepdims=True) for n in range(4)]
    model, report, _ = train_model(slides, bags, split_slides(slides, "label", 0))
    assert (report.held_out, report.trained_slides) == ("cross-validation", 4)
    chances = softmax(model.describe(bags[0]).logits[0])
    assert 0.5 < chances[0] < 0.99


def test_clam_keeps_the_telling_patches_and_drops_most_others(needles):
    selector = train_selector(*needles)
    kept = [selector.select(needle_bag(True, seed)) for seed in range(500, 510)]
    assert np.mean([{0, 1} <= set(positions) for positions in kept]) >= 0.9
    assert np.mean([len(positions) for positions in kept]) < 15
    assert selector.select(needle_bag(True, 0, patches=3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", [AttentionMIL, Clam])
def test_numpy_runs_what_pytorch_learnt(kind):
    network, bag = kind(16, 3).eval(), needle_bag(True, 0)
    logits, attention, _ = network(torch.tensor(bag)[None])
    attended = network.export().attend(bag)
    assert attended.logits == pytest.approx(logits[0].detach().numpy(), abs=1e-5)
    assert attended.attention == pytest.approx(attention[0].detach().numpy(), abs=1e-6)


def test_the_clustering_loss_rewards_evidence_only_where_the_true_class_attends():
    attention = torch.tensor([[[0.7, 0.2, 0.09, 0.01]] * 2])
    right = torch.tensor([[[9.0, 0, 0, -9], [-9, 0, 0, 0]]])
    assert clustering_loss(right, attention, torch.tensor([0])) < 0.01
    assert clustering_loss(right, attention, torch.tensor([1])) > 5


def test_calibration_undoes_overconfidence_and_ignores_a_useless_head():
    random = np.random.default_rng(0)
    true = random.normal(size=(4000, 3)) * 2
    codes = (true + random.gumbel(size=true.shape)).argmax(axis=1)
    heads = np.stack([4 * true, random.normal(size=true.shape)], axis=-1)
    weights = fit_head_weights(heads, codes, np.ones(true.shape, bool))
    assert weights == pytest.approx([0.25, 0], abs=0.04)
    right = true.argmax(axis=1) == codes
    assert calibration_error(softmax(heads @ weights, axis=1).max(axis=1), right) < 0.03
    assert calibration_error(softmax(4 * true, axis=1).max(axis=1), right) > 0.1


@pytest.mark.parametrize("count", [60, 300])
def test_the_ridge_learns_a_rare_class_that_no_line_parts(count, monkeypatch):
    monkeypatch.setattr("engine.learning.ridge._FREQUENCIES", 64)
    codes = (np.arange(2 * count) % 10 == 0).astype(int)
    summaries = np.random.default_rng(0).normal(size=(2 * count, 2))
    summaries *= (np.where(codes, 1, 3) / np.linalg.norm(summaries, axis=1))[:, None]
    ridge = fit_ridge(summaries[:count], codes[:count], 2)
    assert (ridge.logits(summaries[count:]).argmax(axis=1) == codes[count:]).mean() > 0.95


def test_a_model_stored_with_no_ridge_votes_with_its_discriminant(needle_training):
    old = replace(needle_training[0], ridge=None, head_weights=np.array([0, 1]))
    described = unpack(SlideModel, pack(old)).describe(needle_bag(True, 0))
    assert described.logits == pytest.approx(old.discriminant.logits(described.embedding), abs=1e-4)


def test_wide_features_are_reduced_and_constant_ones_do_no_harm():
    bags = [needle_bag(True, seed, width=300) for seed in range(3)]
    for features in bags:
        features[:, 7] = 5
    standard = fit_standardiser(bags, np.arange(3), np.random.default_rng(0)).apply(bags[0])
    assert standard.shape == (40, REDUCED_WIDTH)
    assert standard.std() == pytest.approx(1, abs=0.2)
