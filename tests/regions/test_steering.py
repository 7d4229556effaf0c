"""Similar tissue as users steer it: examples, labels, filters, shapes, and an honest score."""

import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from engine import Archive, Region, SlideLabels, SlideRegion, SlideScoutError
from engine.conditions import read_conditions
from engine.demo.tissue import draw_tissue
from engine.records.regions import RegionOptions
from engine.regions.distinct import repeats
from engine.regions.tones import UNKNOWN, clashes, tone_in
from tests.support.archives import cut, pixels_of, run_json

COLON, NODE = "colon-1@550,550,300,300", "node-1@550,550,300,300"


@pytest.fixture
def copy(cohort_archive, tmp_path):
    return Archive.open(shutil.copytree(cohort_archive.path, tmp_path / "copy"))


def slides_of(result):
    return [hit.slide_id for hit in result.hits if not hit.own_patient]


def test_a_hits_id_is_a_query_that_finds_the_hit(cohort_archive):
    hit = cohort_archive.search(COLON).hits[-1]
    assert cohort_archive.regions.resolve(hit) == hit.place
    again = cohort_archive.search(hit.id, k=1).hits[0]
    assert (again.slide_id, again.same_tissue) == (hit.slide_id, True)
    assert np.hypot(again.region.x - hit.region.x, again.region.y - hit.region.y) < 3


def test_ticks_draw_their_like_and_crosses_drive_it_off(cohort_archive):
    plain = cohort_archive.search(COLON, k=4, exclude_patient="007")
    assert set(slides_of(plain)) == {"colon-2"}
    crossed = [hit.id for hit in plain.hits]
    steered = cohort_archive.search(COLON, k=4, exclude_patient="007", like=NODE, unlike=crossed)
    assert slides_of(steered)[0].startswith("node")
    examples = [cohort_archive.regions.resolve(one) for one in (NODE, *crossed)]
    for hit in steered.hits:
        assert not any(
            one.slide_id == hit.slide_id and repeats(one.region, hit.region) for one in examples
        )


def test_a_picture_is_an_example_whose_own_place_is_not_returned(cohort_archive):
    region = Region(550, 550, 300, 300)
    hits = cohort_archive.search(COLON, k=30, like=[cut(pixels_of("node-1"), region)]).hits
    on_node = [hit for hit in hits if hit.slide_id == "node-1"]
    assert on_node
    assert not any(hit.weak or repeats(hit.region, region) for hit in on_node[:1])
    assert not any(repeats(hit.region, region) for hit in on_node)


def test_a_label_ranks_and_the_querys_own_patient_never_teaches(copy):
    grades = {"colon-2": "high", "breast-1": "high", "node-1": "low", "node-2": "low"}
    for name, grade in grades.items():
        copy.edit(name, SlideLabels(columns={"grade": grade}))
    answers = []
    for own in ("high", "low"):
        copy.edit("colon-1", SlideLabels(columns={"grade": own}))
        answers.append(copy.search(COLON, k=8, by="Grade").hits)
    assert answers[0] == answers[1]
    assert all(hit.by_label != hit.own_patient for hit in answers[0])
    assert not any(hit.by_label for hit in copy.search(COLON, by="none").hits)


def test_a_label_outweighs_looks(copy):
    """Two slides look alike, and the one whose label the query's looks suggest comes first."""
    query = draw_tissue("diffuse lymphoma", (400, 400), seed=5)
    for first, second in (("node-1", "node-2"), ("node-2", "node-1")):
        values = {first: "a", second: "", "colon-1": "b", "colon-2": "b", "breast-1": "b"}
        for name, value in values.items():
            copy.edit(name, SlideLabels(columns={"kind": value}))
        hits = copy.search(query, mpp=2, k=4, by="kind").hits
        assert (hits[0].slide_id, hits[0].by_label) == (first, True)


def test_when_nothing_is_alike_every_hit_is_weak(cohort_archive):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    lost = cohort_archive.search(noise, mpp=2)
    assert lost.nothing_alike
    found = cohort_archive.search(COLON)
    assert not found.nothing_alike
    right = [hit.score for hit in found.hits if hit.slide_id == "colon-2"]
    assert min(right) > 0.5 > max(hit.score for hit in lost.hits)


def test_only_a_tone_far_beyond_the_labs_own_counts_against_a_hit():
    def tone(colour):
        pixels = np.full((200, 200, 3), 245, np.uint8)
        pixels[40:160, 40:160] = colour
        return tone_in(pixels, np.array([[100.0, 100.0]]), 56)

    stroma, darker, fat, mucin, grey = map(
        tone, [(225, 170, 205), (215, 145, 190), (240, 238, 240), (200, 200, 225), (195,) * 3]
    )
    costs = clashes(np.array([darker, grey, UNKNOWN, fat, mucin]), stroma[None])[:, 0]
    assert costs[:3].tolist() == [0, 0, 0] and costs[3:].min() > 0.5


def test_a_slides_good_hits_are_not_hidden_behind_weak_ones(cohort_archive):
    hits = cohort_archive.search("node-1@550,550,200,200", exclude_patient="009").hits
    assert slides_of(cohort_archive.search(NODE, exclude_patient="009"))[0] == "node-2"
    assert Counter(hit.slide_id for hit in hits)["node-2"] > 2
    assert [hit.weak for hit in hits] == sorted(hit.weak for hit in hits)


def test_at_most_so_many_hits_a_patient(copy):
    copy.edit("node-2", SlideLabels(patient="009"))
    same, *similar = copy.search(COLON, k=12, per_patient=2).hits
    assert same.same_tissue
    assert Counter(hit.patient for hit in similar) == {"007": 2, "008": 2, "009": 2, "011": 2}


def test_numbers_compare_as_written_and_a_misspelt_value_is_told(copy):
    for name, ki67 in (("colon-1", "30%"), ("colon-2", "25"), ("node-1", "5"), ("node-2", "5 %")):
        copy.edit(name, SlideLabels(columns={"ki67": ki67}))

    def passing(**filters):
        searched = copy._open_sets.similar()
        only = copy.regions.checked(searched, RegionOptions().filtered(**filters)).only
        return {slide.slide_id for slide in searched.slides if only.admits(slide)}

    for high in (">20", ">20%", ">=25%"):
        assert passing(where={"ki67": high}) == {"colon-1", "colon-2"}
    assert passing(where={"ki67": np.array([5, 25])}, exclude_patient=np.array(["008"])) == {
        "node-1"
    }
    for mixed in ([">20", "5"], [">20%", "<50"]):
        with pytest.raises(SlideScoutError, match="of different kinds"):
            passing(where={"ki67": mixed})
    (note,) = copy.search(COLON, k=1, where={"site": ["colon", "brest"]}).notes
    assert note.startswith("No slide's site is 'brest'. The values of site are: ")


@pytest.mark.parametrize("condition", ["site!=colon", "site != colon", "site~=col", "age!=3"])
def test_a_sign_that_is_not_understood_is_never_taken_for_equals(condition):
    with pytest.raises(SlideScoutError, match="the signs are"):
        read_conditions([condition])


def test_a_search_that_is_forgotten_while_it_is_refined_stays_so(copy, monkeypatch):
    search_id = copy.history.search("colon", copy.regions.resolve(COLON), RegionOptions(k=1))
    result = copy.history.get(search_id).result
    monkeypatch.setattr(copy.regions, "search", lambda *_: copy.history.forget(search_id) or result)
    with pytest.raises(SlideScoutError, match="forgotten"):
        copy.history.refine(search_id, RegionOptions(k=2))
    assert copy.history.count() == 0


def test_outlines_stay_on_the_slide_and_small_ones_have_no_twins(cohort_archive):
    for hit in cohort_archive.search(COLON, k=40).hits:
        assert np.abs(np.subtract(hit.region.corners, 550)).max() <= 551
    small = cohort_archive.search("colon-1@550,550,64,64", where={"patient": "008"}).hits
    centres = np.array([complex(hit.region.x, hit.region.y) for hit in small])
    assert np.sort(np.abs(centres[:, None] - centres), axis=1)[:, 1].min() >= 100


def test_only_what_lies_within_an_outline_is_sought(copy, tmp_path):
    halves = np.hstack([pixels_of(name)[250:850, 400:700] for name in ("node-1", "colon-1")])
    Image.fromarray(halves).save(tmp_path / "halves.png")
    copy.index(tmp_path / "halves.png", mpp=2)
    frame = [(20, 20), (580, 20), (580, 580), (20, 580)]

    for left, expected in ((25, "colon-2"), (280, "node-2")):
        hole = [(left, 25), (left + 295, 25), (left + 295, 575), (left, 575)]
        shape = SlideRegion.drawn("halves", frame, hole)
        result = copy.search(shape, where={"patient": ["008", "010"]})
        assert slides_of(result)[0] == expected


def test_marks_are_kept_with_the_search_and_go_with_their_slide(copy):
    query = copy.regions.resolve(COLON)
    search_id = copy.history.search("colon", query, RegionOptions(k=3))
    options = copy.history.get(search_id).options.with_mark(copy.regions.resolve(NODE), False)
    copy.history.refine(search_id, options)
    kept = Archive.open(copy.path).history.get(search_id)
    assert [one.id for one in kept.options.unlike] == [f"{NODE},0"]
    assert not kept.options.with_mark(kept.options.unlike[0], None).steered
    assert copy.history.count() == 1
    copy.remove("node-1")
    assert copy.history.count() == 0


def test_the_command_takes_regions_examples_and_conditions(cohort_archive, capsys):
    flags = "--where", "site=x", "--site", "colon", "--site", "BREAST", "--per-patient", 1
    archive = "--archive", cohort_archive.path
    status, (line,), _ = run_json(capsys, "search", NODE, "--like", "colon-1", *flags, *archive)
    assert status == 0
    assert sorted(hit["id"].partition("@")[0] for hit in line["hits"]) == ["breast-1", "colon-2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"query": "colon-1@5,5"}, "is no region"),
        ({"query": "colon-1@5,5,0,9"}, "is no region"),
        ({"query": "colon-9@5,5,99,99"}, "no slide 'colon-9'"),
        ({"like": ["colon-1@9000,9000,99,99"]}, "holds no tissue"),
        ({"like": [NODE], "unlike": [NODE]}, "both an example and a counter-example"),
        ({"unlike": ["missing.png"]}, "missing.png"),
        ({"where": {"stage": "I"}}, "columns are: label, patient, site"),
        ({"by": "stage"}, "No slide has a value for 'stage'"),
        ({"by": "site", "exclude_patient": ("009", "010", "011")}, "two different values"),
        ({"per_patient": 0}, "cannot be 0"),
    ],
)
def test_a_bad_question_gets_its_cause(cohort_archive, arguments, cause):
    with pytest.raises(SlideScoutError, match=cause):
        cohort_archive.search(**{"query": COLON, **arguments})
