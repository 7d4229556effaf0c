import itertools
import json

import numpy as np
import pytest
import shapely

from engine import Region, SlideRegion
from engine.errors import SlideScoutError
from engine.evaluation.tissue_scores import chance_scores, list_scores
from engine.evaluation.tissue_truth import DrawnTruth
from engine.records.experiments import TISSUE_METHODS, TissueSettings
from engine.records.slides import SlideLabels, SlideRecord
from engine.regions.distinct import repeats
from tests.support.archives import run_json
from tests.support.evaluation import overall


@pytest.fixture
def scale_as_stated(monkeypatch):
    """A search that locates its query measures the scale afresh, which moves hits a little."""
    monkeypatch.setattr("engine.regions.locating.Locator.look", lambda *_: None)


def draw(path, **classes):
    path.parent.mkdir(exist_ok=True)
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(area),
            "properties": {"classification": {"name": name}},
        }
        for name, area in classes.items()
    ]
    path.write_text(json.dumps(features))


def places(hits):
    return [SlideRegion(hit.slide_id, hit.region) for hit in hits]


def test_a_short_list_is_scored_against_ten_right_hits():
    assert list_scores([True, False, True]) == pytest.approx(
        {"precision@1": 1, "precision@5": 0.4, "precision@10": 0.2, "mAP@10": (1 + 2 / 3) / 10}
    )


def test_chance_is_the_mean_over_every_possible_list():
    lists = list(itertools.product([True, False], repeat=10))
    odds = [0.3 ** sum(one) * 0.7 ** (10 - sum(one)) for one in lists]
    for metric, value in chance_scores(0.3).items():
        assert np.dot(odds, [list_scores(one)[metric] for one in lists]) == pytest.approx(value)


def test_the_lists_are_those_that_a_user_gets(archive, scale_as_stated):
    run = archive.experiments.tissue(TissueSettings(count=1, side=600))
    trials = {trial.method: trial for trial in archive.experiments.runs.trials(run)}
    assert tuple(trials) == TISSUE_METHODS
    query, first = trials["looks"].query, trials["looks"].hits
    patient = archive.slide(query.slide_id).patient

    def search(**steering):
        return archive.search(*places([query]), exclude_patient=patient, **steering).hits

    def ids(hits):
        return [place.id for place in places(hits)]

    hits = search()
    assert ids(first) == ids(hits)
    weak = [hit.weak for hit in hits if archive.slide(hit.slide_id).label == query.label]
    assert trials["looks"].scores["weak_right"] == pytest.approx(np.mean(weak))
    assert ids(trials["by-label"].hits) == ids(search(by="label"))
    like = places(hit for hit in first if hit.label == query.label)
    unlike = places(hit for hit in first if hit.label != query.label)
    assert ids(trials["next-marked"].hits) == ids(search(like=like, unlike=unlike))
    for new, old in itertools.product(trials["next-unmarked"].hits, first):
        assert new.slide_id != old.slide_id or not repeats(new.region, old.region)
    assert query.slide_id not in {hit.slide_id for one in trials.values() for hit in one.hits}
    precision = overall(archive.experiments.runs.figures(run), "precision@1")
    assert precision["looks"] == precision["whole-image"] == 1
    assert precision["chance"] == pytest.approx(1 / 3, abs=0.12)


def test_only_chosen_patients_ask_and_none_is_named_once_removed(archive):
    settings = TissueSettings(methods=["looks"], count=2, patients=["P1"])
    run = archive.experiments.tissue(settings)
    assert {trial.query.slide_id for trial in archive.experiments.runs.trials(run)} == {"s1"}
    archive.remove("s1")
    left = archive.experiments.runs.get(run.run_id)
    assert left.lost == 2
    assert "p1" not in repr(left).lower()


def test_unlabelled_slides_are_not_searched_and_a_lone_class_is_not_asked(archive):
    archive.edit("s3", SlideLabels(label=""))
    run = archive.experiments.tissue(TissueSettings(methods=["looks"], count=3))
    trials = archive.experiments.runs.trials(run)
    assert {trial.query.label for trial in trials} == {"adenocarcinoma"}
    assert "s3" not in {hit.slide_id for trial in trials for hit in trial.hits}


def test_a_hit_has_the_class_that_was_drawn_and_not_that_of_a_bounding_box(tmp_path):
    hole = shapely.box(100, 100, 300, 300)
    areas = {"Tumor": shapely.box(0, 0, 400, 400) - hole, "Stroma": hole}
    draw(tmp_path / "a.geojson", **areas, **{"Ignore*": shapely.box(0, 400, 400, 800)})
    slide = SlideRecord("a", "a", "a", width=900, height=900, origin=(50, 0), mpp=1)
    truth = DrawnTruth([slide, SlideRecord("b", "b", "b")], tmp_path)

    def at(x, y):
        return truth.class_of(SlideRegion("a", Region(x + 50, y, 80, 80)))

    assert [at(50, 50), at(200, 200), at(420, 50)] == ["Tumor", "Stroma", None]
    assert [at(200, 420), at(200, 600)] == ["Tumor", None]
    assert truth.only.left_out == ("b",)
    squares = list(truth.squares([slide], 150, 0))
    assert {truth.class_of(square) for square in squares} == {"Stroma", "Tumor"}
    for square in squares:
        outline = shapely.affinity.translate(shapely.Polygon(square.region.corners), -50)
        assert (outline & areas[truth.class_of(square)]).area >= 0.69 * 150**2


def test_annotations_mean_what_they_do_to_a_concept(tmp_path):
    areas = {
        "Region*": shapely.box(0, 0, 900, 900),
        "Stroma": shapely.box(0, 0, 400, 400),
        "Tumor": shapely.box(100, 100, 300, 300),
        "Ignore": shapely.box(0, 400, 400, 800),
    }
    draw(tmp_path / "a.geojson", **areas)
    draw(tmp_path / "batch" / "B.svs.geojson", Tumor=areas["Tumor"])
    slides = [SlideRecord(name, f"{name}.svs", name) for name in "ab"]
    truth = DrawnTruth(slides, tmp_path)
    places = [SlideRegion("a", Region(x, y, 80, 80)) for x, y in ((50, 50), (200, 200), (200, 600))]
    assert list(map(truth.class_of, places)) == ["Stroma", "Tumor", None]
    assert list(map(truth.classes_on, truth.slides)) == [["Stroma", "Tumor"], ["Tumor"]]


def test_the_command_takes_classes_from_annotations(archive, tmp_path, capsys):
    for number in range(5):
        kind = ("glands", "sheets")[number % 2]
        draw(tmp_path / "drawn" / f"s{number}.geojson", **{kind: shapely.box(0, 0, 1000, 960)})
    flags = "--annotations", tmp_path / "drawn", "--count", 4, "--methods", "chance", "looks"
    _, rows, notes = run_json(capsys, "evaluate", "tissue", *flags, "--archive", archive.path)
    looks = {row["subset"]: row for row in rows if row["method"] == "looks"}
    assert set(looks) == {"All", "colon", "node", "glands", "sheets"}
    assert (rows[0]["method"], rows[0]["subset"]) == ("chance", "All")
    assert rows[0]["precision@1"] == pytest.approx(1 / 3, abs=0.05)
    assert looks["All"]["precision@1"] > 0.5
    assert "1 annotation files were left out" in notes


def test_sets_are_compared_on_the_same_queries(archive, scale_as_stated):
    first = archive.sets.serving("similar").name
    archive.index([slide.path for slide in archive.slides()], stride=112)
    second = next(name for name in archive.embedding_sets() if name != first)
    run = archive.experiments.tissue(TissueSettings(embedding_sets=[first, second], count=2))
    runs = archive.experiments.runs
    assert run.settings["methods"] == ["chance", first, second]
    assert runs.difference("precision@5", (run, first), (run, second)).queries == 2
    for trial in runs.trials(run)[1:3]:
        patient = archive.slide(trial.query.slide_id).patient
        own = archive.search(
            *places([trial.query]), exclude_patient=patient, embedding_set=trial.method
        )
        assert [place.id for place in places(trial.hits)] == [hit.id for hit in own.hits]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (TissueSettings(target="grade"), "No slide has a value for 'grade'"),
        (TissueSettings(target="patient"), "No query has both its own class and another"),
        (TissueSettings(annotations="absent"), "Give a folder"),
        (TissueSettings(annotations="absent", methods=["by-label"]), "no method 'by-label' for"),
        (TissueSettings(side=float("nan")), "side of a query"),
        (TissueSettings(patients=["nobody"]), "None of those patients"),
    ],
)
def test_a_run_that_can_measure_nothing_says_why(archive, settings, said):
    with pytest.raises(SlideScoutError, match=said):
        archive.experiments.tissue(settings)
