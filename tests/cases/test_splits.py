import pytest

from engine.errors import SlideScoutError
from engine.learning.labels import label_space
from engine.learning.splits import split_slides
from tests.support.cases import record


def cohort(splits):
    return [
        record(f"{label}{n}", label, split, patient=f"{label}{n // 2}")
        for label in "ab"
        for n, split in enumerate(splits)
    ]


def names(slides, positions):
    return {slides[position].slide_id for position in positions}


def test_a_split_column_is_honoured_however_it_is_spelt():
    slides = cohort(["Training", "train", None, None, "Validation", "val", "testA", "TEST"])
    split = split_slides(slides, "label", 0)
    assert names(slides, split.train) == {f"{label}{n}" for label in "ab" for n in range(4)}
    assert names(slides, split.validation) == {"a4", "a5", "b4", "b5"}
    assert names(slides, split.test) == {"a6", "a7", "b6", "b7"}


def test_a_test_patient_is_never_trained_on_even_if_the_test_slide_has_no_label():
    slides = [*cohort(["train"] * 6), record("extra", None, "test", patient="a0")]
    split = split_slides(slides, "label", 0)
    assert names(slides, split.test) == {"a0", "a1"}
    assert not {"a0", "a1"} & names(slides, [*split.train, *split.validation])
    assert "2 slides were held out" in split.notes[0]


def test_without_a_split_each_patient_is_validated_once_and_never_where_trained():
    slides = cohort([None] * 10)
    folds = split_slides(slides, "label", 0).folds
    assert sorted(position for fold in folds for position in fold.validation) == list(range(20))
    for fold in folds:
        held = {slides[position].patient for position in fold.validation}
        assert not held & {slides[position].patient for position in fold.train}
        assert {slides[position].label for position in fold.validation} == {"a", "b"}


@pytest.mark.parametrize(
    ("slides", "cause"),
    [
        ([record("x", split="train")], "no slide has one"),
        (cohort([None] * 2), "'a': 1, 'b': 1"),
        (cohort(["test"] * 8), "every labelled patient is in"),
        (cohort([None] * 8)[:8], "'a': 4"),
    ],
)
def test_too_few_labels_say_what_is_needed(slides, cause):
    with pytest.raises(SlideScoutError, match=f"at least 2 different labels.*{cause}"):
        split_slides(slides, "label", 0)


def test_an_unknown_split_is_neither_learnt_from_nor_scored():
    slides = cohort(["train"] * 4 + ["external", "train", "exclude", "test"])
    split = split_slides(slides, "label", 0)
    assert names(slides, [*split.train, *split.validation]) == {
        f"{label}{n}" for label in "ab" for n in range(4)
    }
    assert names(slides, split.test) == {"a7", "b7"}
    assert "(exclude, external)" in split.notes[1]


def test_spelling_makes_no_class_and_a_missing_value_is_none():
    labels = ["Benign", "benign ", "benign", "ＢＥＮＩＧＮ", "tumour", "Tumour", "tumour"]
    labels += ["NA", "n/a", "[Not Available]"]
    slides = [record(f"s{n}", label, "N/A", site="NA") for n, label in enumerate(labels)]
    split = split_slides(slides, "label", 0)
    assert split.train.tolist() == list(range(7))
    assert not any("predicted" in note or "one patient" in note for note in split.notes)
    space = label_space(slides[:7], "label")
    assert (space.classes, space.sites) == (("benign", "tumour"), ())
    assert space.codes(slides).tolist() == [0] * 4 + [1] * 3 + [-1] * 3
    with pytest.raises(SlideScoutError, match="'benign': 4"):
        split_slides(slides[:4] + slides[7:], "label", 0)
