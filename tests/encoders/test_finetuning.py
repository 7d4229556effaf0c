from dataclasses import replace

import numpy as np
import pytest

from engine.encoders.finetuning import Parts, finetune
from engine.encoders.loading import load_dense_encoder, load_window_encoder
from engine.encoders.table import encoder_spec
from engine.encoders.textures import stained_textures
from engine.errors import SlideScoutError
from tests.support.encoders import random_weights

LABELS = np.array([3, 7, 7] * 12)
PARTS = Parts(*np.split(np.arange(36), [24, 30]))
PATCHES = stained_textures(36, 64, 64, seed=6)
PATCHES[LABELS == 3, :, :, 0] //= 3


@pytest.fixture
def base(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_DEVICE", "cpu")
    random_weights("test_vit", tmp_path / "base.safetensors")
    return tmp_path / "base.safetensors"


def test_a_fine_tuned_file_is_an_encoder_under_any_name(base, tmp_path):
    tuned, fractions = tmp_path / "tuned.safetensors", []

    def note(step):
        fractions.append(step.fraction)

    report = finetune("test_vit", base, PATCHES, LABELS, PARTS, tuned, 0, note, epochs=3)
    assert report.accuracy == pytest.approx(1)
    assert fractions == sorted(fractions)
    before = load_window_encoder("test_vit", base).embed(PATCHES)
    after = load_window_encoder("colon", tuned).embed(PATCHES)
    assert 1e-3 < np.abs(after - before).mean() < 0.5
    assert load_dense_encoder("colon", tuned, optimised=False).feature_map(PATCHES[0]).shape == (
        4,
        4,
        64,
    )

    again = tmp_path / "again.safetensors"
    finetune("colon", tuned, PATCHES, LABELS, PARTS, again, epochs=1)
    assert encoder_spec("colon-2", again).architecture == "test_vit"


def test_the_seed_fixes_the_weights(base, tmp_path):
    files = [tmp_path / name for name in "abc"]
    for path, seed in zip(files, (1, 1, 2), strict=True):
        finetune("test_vit", base, PATCHES, LABELS, PARTS, path, seed, epochs=1)
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()


def test_the_scored_patches_give_the_accuracy_and_shape_nothing(base, tmp_path):
    swapped = np.where(np.arange(36) < 30, LABELS, 10 - LABELS)
    right, wrong = (
        finetune("test_vit", base, PATCHES, labels, PARTS, tmp_path / name, epochs=2)
        for name, labels in (("a", LABELS), ("b", swapped))
    )
    assert (right.accuracy, wrong.accuracy, wrong.accuracy_before) == pytest.approx((1, 0, 0))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_cancelling_leaves_no_file(base, tmp_path):
    def cancel(step):
        if step.fraction > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        finetune("test_vit", base, PATCHES, LABELS, PARTS, tmp_path / "out", 0, cancel)
    assert list(tmp_path.iterdir()) == [base]


@pytest.mark.parametrize("part", [{"scored": []}, {"tuning": []}, {"training": [1, 2]}])
def test_too_few_labels_say_what_is_needed(base, tmp_path, part):
    with pytest.raises(SlideScoutError, match="two labels or more"):
        finetune("test_vit", base, PATCHES, LABELS, replace(PARTS, **part), tmp_path / "out")
