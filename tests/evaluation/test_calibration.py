import numpy as np
import pytest
from pytest import approx

from engine.errors import SlideScoutError
from engine.evaluation import bounds
from engine.evaluation.alpha import alpha_of
from engine.evaluation.stride_cost import CostModel
from engine.evaluation.stride_sweep import sample_slides
from engine.records.experiments import AlphaSettings, SweepSettings
from engine.records.slides import SlideRecord
from tests.support.evaluation import overall


@pytest.mark.parametrize("alpha", [0.5, 3])
def test_alpha_inverts_each_bound(alpha):
    delta = float(bounds.overlap(-56, 112))
    assert delta == 0.75 * 0.5
    assert alpha_of(0.8, 0.8 * delta**alpha, delta) == approx(alpha, rel=1e-4)
    assert alpha_of(0.8, 1 - 0.2 * delta**alpha, delta) == approx(alpha, rel=1e-4)
    assert alpha_of(0.8, 0.8, delta) == alpha_of(1, 1, delta) == 0


def test_the_closed_form_at_half_a_window():
    # 2s / (2s - t) = 2, so it is 2 t² (1/2)⁴ (2⁴ - 2⁻²).
    assert bounds.closed_form(112, 1) == approx(2 * 112**2 / 16 * 15.75)


def test_the_convention_gives_the_papers_stride_and_moves_the_right_way():
    assert bounds.recommend_stride(3, 1) == 60
    assert bounds.recommend_stride(6, 1) < 60 < bounds.recommend_stride(1.5, 1)
    assert bounds.recommend_stride(3, 0.1) < 60 < bounds.recommend_stride(3, 10)
    assert (bounds.recommend_stride(0, 1), bounds.recommend_stride(100, 1)) == (112, 16)


def test_monte_carlo_agrees_with_an_integral_and_stays_under_the_closed_form():
    curve = bounds.bounds_by_stride(1)
    # At t = 112 the nearest anchor is 28 px off on average along each axis: δ = (7/8)².
    assert (curve[-1].lower, curve[-1].upper) == approx(
        (0.75 * 49 / 64, 1 - 0.25 * 49 / 64), abs=0.005
    )
    assert all(0 <= point.monte_carlo < point.closed_form for point in curve)
    # With a huge α, nothing is known between anchors: the interval is all of 0 to 1.
    assert bounds.bounds_by_stride(500)[-1].monte_carlo == approx(112**2, rel=0.01)


def test_costs_grow_with_the_square_of_the_stride_but_dense_encodes_no_more():
    dense, urica = (CostModel(name, 60, 1000, 2e6, 1e6, 10).at(30) for name in ("dense", "urica"))
    assert (dense.anchors, dense.megabytes, dense.seconds) == (4000, 9, 10)
    assert urica.seconds == 40


def test_calibration_is_seeded_and_says_which_scales_it_could_not_use(archive):
    strides, runs = archive.experiments.strides, archive.experiments.runs
    settings = AlphaSettings(scales=[0.5, 2], samples=6)
    run, again = strides.calibrate(settings), strides.calibrate(settings)
    assert runs.trials(run) == runs.trials(again)
    assert run.notes == ["No slide is both fine and large enough for 0.5 µm/px."]
    alphas = [trial.scores["alpha"] for trial in runs.trials(run)]
    assert len(alphas) == 6 and min(alphas) > 0
    for trial in runs.trials(run):
        assert 0.25 <= trial.scores["overlap"] < 1 and 0.5 < trial.scores["rho_ac"] < 1
    figures = runs.figures(run)
    assert overall(figures, "alpha_max") == {"resnet18": max(alphas)}
    assert {figure.subset for figure in figures} == {"All", "colon", "node", "2 µm/px"}
    advice = strides.advise(run)
    assert advice.alpha == approx(np.median(alphas))
    files = sum(path.stat().st_size for path in archive._store.vectors.folder.rglob("*.npy"))
    assert advice.current.megabytes == approx(files / 1e6)
    assert strides.advise(run, alpha=3).recommended == advice.current


def test_no_usable_scale_is_an_error(archive):
    with pytest.raises(SlideScoutError, match="No slide has room"):
        archive.experiments.strides.calibrate(AlphaSettings(scales=[0.25]))


def test_a_sweep_measures_each_stride_and_leaves_the_archive_alone(archive):
    before = archive._store.database.revision()
    run = archive.experiments.strides.sweep(SweepSettings([120, 60], slides=2, count=1))
    figures = archive.experiments.runs.figures(run)
    anchors = overall(figures, "anchors")
    assert anchors["stride 60"] / anchors["stride 120"] == approx(4, rel=0.3)
    assert min(overall(figures, "mIoU@1").values()) > 0.95
    assert overall(figures, "precision@1") == {"stride 60": 1, "stride 120": 1}
    assert archive._store.database.revision() == before


def test_a_sweeps_slides_come_in_pairs_of_patients_with_one_label():
    slides = [
        SlideRecord(f"s{n}", "", "", patient=f"p{n // 2}", label="abcd"[n // 4]) for n in range(14)
    ]
    chosen = sample_slides(slides, 6, 0)
    assert sorted(slide.label for slide in chosen) == list("aabbcc")
    assert len({slide.patient for slide in chosen}) == 6
    assert len(sample_slides(slides, 99, 0)) == 14


def test_applying_a_stride_switches_search_only_if_every_slide_is_there(archive, tmp_path):
    archive.remove(["s2", "s3"])
    path, away = archive.slide("s1").path, tmp_path / "away"
    path.rename(away)
    try:
        with pytest.raises(SlideScoutError, match="would lose 1 of the slides"):
            archive.experiments.strides.apply(112)
    finally:
        away.rename(path)
    assert archive.sets.serving("similar").name == "dense-resnet18"
    archive.experiments.strides.apply(112)
    assert archive.sets.serving("similar").name == "dense-resnet18-stride112"
    assert [slide.patient for slide in archive._open_sets.similar().slides] == ["p0", "p1"]
