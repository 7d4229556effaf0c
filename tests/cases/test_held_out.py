"""No figure comes from a model that saw the patient."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine import Archive
from engine.learning.examinations import plan_examinations
from engine.learning.examples import gather_examples
from engine.learning.splits import split_slides
from engine.learning.training import train_model
from engine.progress import ignore_progress
from engine.records.slides import SlideLabels
from tests.support.cases import LABELS, bag, record


@pytest.mark.parametrize(
    ("splits", "count"),
    [
        ([None] * 30, 30),
        (["train"] * 20 + ["val"] * 10, 10),
        (["train"] * 20 + ["val"] * 2, 2),
        ([None] * 8, 8),
    ],
)
def test_each_slide_is_scored_once_and_its_patient_shapes_nothing(splits, count):
    slides = [record(f"s{n}", "ab"[n % 2], s, patient=f"p{n // 2}") for n, s in enumerate(splits)]
    bags = [bag("glioma", n) for n in range(len(slides))]
    examples = gather_examples(slides, bags, split_slides(slides, "label", 0), 0, ignore_progress)
    lessons, examinations = plan_examinations(examples, 0)
    scored = sorted(at for one in examinations for at in one.scored)
    assert scored == list(range(len(slides) - count, len(slides)))
    for one in examinations:
        shaping = [*one.train, *one.known]
        for number, tuning in one.group.items():
            assert len(tuning) and set(tuning) <= set(lessons[number].tried)
            shaping += [*tuning, *lessons[number].train]
        assert not {slides[at].patient for at in shaping} & {
            slides[at].patient for at in one.scored
        }


def test_a_site_does_not_give_away_the_label_of_its_only_slide():
    slides = [record(f"s{n}", LABELS[n % 4], site=f"site {n}") for n in range(40)]
    bags = [bag("glioma", n, patches=2) for n in range(40)]
    split = split_slides(slides, "label", 0)
    split = replace(split, folds=split.folds[:2])
    assert train_model(slides, bags, split)[1].scores.accuracy < 0.6


def test_noise_is_at_chance_in_every_figure_though_the_model_recalls_it(tmp_path):
    random, rows = np.random.default_rng(0), ["slide_id,patient,label"]
    (tmp_path / "features").mkdir()
    for patient in range(40):
        own = random.normal(size=48)
        for slide in "ab":
            np.save(
                tmp_path / "features" / f"{patient}{slide}.npy", random.normal(own, 0.1, (4, 48))
            )
        rows += [f"{patient}a,p{patient},{'xy'[patient % 2]}", f"{patient}b,P{patient},"]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    archive = Archive.open(tmp_path / "archive")
    archive.import_features(tmp_path / "features", encoder="toy", labels=tmp_path / "labels.csv")
    result = archive.train()
    assert (result.held_out, result.held_out_slides) == ("cross-validation", 40)
    assert 0.25 < result.accuracy < 0.75

    archive.edit("0b", SlideLabels(label="x"))
    Archive.open(archive.path).cases.bank.export(tmp_path / "bank.csv")
    table = pd.read_csv(tmp_path / "bank.csv")
    taught = table[table.trained_on]
    assert (taught.predicted_label == taught.label).mean() > 0.9
    assert (taught.held_out_label == taught.label).mean() == pytest.approx(result.accuracy)
    assert table[~table.trained_on].held_out_label.isna().all()
    disputed = sum(slide.disputed for slide in archive.cases.bank.slides() if slide.held_out_label)
    assert disputed == round(40 * (1 - result.accuracy))
