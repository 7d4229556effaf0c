from dataclasses import replace

import pytest
from PIL import Image
from pytest import approx

from engine.archive import Archive
from engine.demo.tissue import draw_tissue
from engine.errors import SlideScoutError
from engine.evaluation.region_experiment import draw_queries, run_queries
from engine.progress import ignore_progress
from engine.records.experiments import AlphaSettings, RegionSettings
from engine.records.regions import Hit
from tests.support.evaluation import SUBTYPES, overall, write_table


def test_methods_are_compared_on_the_same_queries(archive):
    run = archive.experiments.regions(RegionSettings(count=2, quick=True))
    figures, trials = archive.experiments.runs.figures(run), archive.experiments.runs.trials(run)
    overlap = overall(figures, "mIoU@1")
    assert overlap["dense"] > 0.95 and overlap["slide"] < 0.7
    assert overall(figures, "mSim@1")["dense"] > 0.98
    assert overall(figures, "precision@1")["dense"] == 1
    assert len(trials) == 6 and len({trial.query for trial in trials}) == 2
    assert all(hit.slide_id != trial.query.slide_id for trial in trials for hit in trial.others)
    assert min(min(t.query.region.width, t.query.region.height) for t in trials) >= 448
    assert (run.generated, run.settings["queries"]) == (True, "rotated")
    assert any("at random would score 0.33" in note for note in run.notes)


def test_a_hit_is_scored_by_its_place_its_pixels_and_the_clock(archive, monkeypatch):
    settings, searched = RegionSettings(queries="rotated", count=1), archive._open_sets.similar()
    (query,) = draw_queries(archive._store, searched.slides, settings)
    elsewhere = next(s.slide_id for s in searched.slides if s.slide_id != query.slide_id)
    halved = replace(query.region, width=query.region.width / 2)
    hits = [
        Hit(query.slide_id, query.region, 1),
        Hit(elsewhere, query.region, 1),
        Hit(query.slide_id, halved, 1),
    ]
    clock = [0.0]

    def search(image, mpp, k, only=None):
        clock[0] += 2.5
        return hits

    monkeypatch.setattr("engine.evaluation.region_judge.time.perf_counter", lambda: clock[0])
    methods = {"known": search}
    (trial,), _ = run_queries(searched, searched.slides, methods, settings, ignore_progress)
    assert [trial.scores[f"mIoU@{k}"] for k in (1, 3, 5)] == approx([1, 1.5 / 3, 1.5 / 5])
    assert trial.scores["mSim@1"] == approx(1, abs=1e-5) and trial.scores["mSim@3"] < 0.99
    assert trial.scores["mTPQ"] == 2.5


def test_a_blank_query_is_dropped_and_does_not_end_the_run(archive, monkeypatch):
    settings = RegionSettings(["dense"], "rotated", count=2)
    query, _ = draw_queries(archive._store, archive._open_sets.similar().slides, settings)
    drawn = [replace(query, image=query.image * 0 + 255), query]
    monkeypatch.setattr("engine.evaluation.region_experiment.draw_queries", lambda *_: drawn)
    run = archive.experiments.regions(settings)
    assert run.title.startswith("1 rotated")
    assert any("1 of 2 queries came out blank" in note for note in run.notes)
    drawn.pop()
    with pytest.raises(SlideScoutError, match="Every query was blank"):
        archive.experiments.regions(settings)


def test_the_seed_decides_the_queries(archive):
    def places(seed):
        settings = RegionSettings(queries="altered", count=2, seed=seed)
        return [
            query.region
            for query in draw_queries(archive._store, archive._open_sets.similar().slides, settings)
        ]

    assert places(1) == places(1) != places(2)


def test_small_images_are_asked_whole_and_once_each(tmp_path):
    rows = []
    for number in range(4):
        subtype = list(SUBTYPES)[number % 2]
        Image.fromarray(draw_tissue(subtype, (400, 300), number)).save(tmp_path / f"i{number}.png")
        rows.append((f"i{number}", "", "", "", subtype, ""))
    archive = Archive.open(tmp_path / "archive")
    archive.index(list(tmp_path.glob("*.png")), labels=write_table(tmp_path / "t.csv", rows), mpp=2)
    run = archive.experiments.regions(RegionSettings(["dense"]))
    assert run.title.startswith("4 whole queries")
    assert overall(archive.experiments.runs.figures(run), "precision@1") == {"dense": 1}
    assert any("means other slides" in note for note in run.notes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (RegionSettings(["urica"]), "no set 'urica'"),
        (RegionSettings(["magic"]), "no region method 'magic'"),
        (RegionSettings(queries="odd"), "no 'odd' queries"),
        (RegionSettings(count=0), "number of queries cannot be 0"),
    ],
)
def test_bad_settings_are_refused(archive, settings, message):
    with pytest.raises(SlideScoutError, match=message):
        archive.experiments.regions(settings)


def test_feature_files_cannot_be_searched_for_regions(cohort):
    with pytest.raises(SlideScoutError, match="no coordinates, so they find similar slides"):
        cohort.experiments.regions(RegionSettings())


def test_offline_slides_are_noted_and_end_no_run(archive):
    here, *away = (slide.slide_id for slide in archive.slides())
    archive._store.catalog.edit(
        dict.fromkeys(away, lambda slide: replace(slide, path=f"{slide.path}.gone"))
    )
    experiments = archive.experiments
    for run in (
        experiments.regions(RegionSettings(["dense", "sift", "slide"], count=1)),
        experiments.strides.calibrate(AlphaSettings(scales=[2], samples=2)),
    ):
        assert {trial.query.slide_id for trial in experiments.runs.trials(run)} == {here}
        assert any("not read: 3 of 4 slides" in note for note in run.notes)
        assert not any(slide_id in str(run.notes) for slide_id in away)


def test_a_quick_run_on_many_slides_opens_only_those_it_needs(archive, monkeypatch):
    monkeypatch.setattr("engine.evaluation.region_experiment._MOST_QUICKLY_OPENED", 2)
    run = archive.experiments.regions(RegionSettings(count=1, quick=True))
    assert list(run.settings["methods"]) == ["dense", "adjacent"]
