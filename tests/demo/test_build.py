import shutil

import pytest

from engine.archive import Archive
from engine.cli import main
from engine.demo import build, marks
from engine.demo.cohort import RESCAN, cohort
from engine.demo.concepts import CONCEPTS
from engine.demo.examples import EXAMPLES, OUTSIDER, example_queries
from engine.demo.pyramids import write_pyramid
from engine.demo.tissue import draw_tissue
from engine.errors import SlideScoutError
from engine.geometry import iou
from engine.records.slides import SlideLabels
from tests.support.dashboard_archives import click, rerun, visit, words

# The patients that the examples, the concepts, the marks and the rescan need.
FEW = [s for s in cohort() if s.number in (1, 2, 6, 7, 11, 12, 18, 21, 22, 27, 29) and not s.cut]
ALL = [*FEW, RESCAN]


class Stop(Exception):
    pass


def stop_at(fraction):
    def on_progress(progress):
        if progress.fraction >= fraction:
            raise Stop

    return on_progress


def stamps(folder):
    files = [*folder.glob("demo-slides/*.tif"), *folder.glob("examples/*")]
    files += [path for path in folder.glob("vectors/**/*") if path.is_file()]
    return {path: path.stat().st_mtime_ns for path in files}


@pytest.fixture(scope="module", autouse=True)
def small_cohort():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "cohort", lambda: FEW)
        patch.setattr("engine.learning.fitting._MOST_EPOCHS", 1)
        yield


@pytest.fixture(scope="module")
def demo(tmp_path_factory, small_cohort):
    """A demo that was stopped while drawing and while indexing, and then finished."""
    folder = tmp_path_factory.mktemp("demo")
    for fraction in (0.05, 0.5):
        with pytest.raises(Stop):
            build.build_demo(folder, on_progress=stop_at(fraction))
    assert 0 < len(Archive.open(folder).slides()) < len(FEW)
    build.build_demo(folder)
    return Archive.open(folder)


@pytest.fixture
def copy(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_HOME", str(tmp_path / "home"))
    return Archive.open(shutil.copytree(demo.path, tmp_path / "copy"))


@pytest.fixture
def small_slide(tmp_path):
    path = tmp_path / "theirs.tif"
    write_pyramid(path, draw_tissue("diffuse lymphoma", (500, 400), seed=9), mpp=2.0)
    return path


def test_every_slide_is_labelled_marked_and_kept_inside(demo):
    assert {
        (slide.slide_id, slide.patient, slide.label, slide.path) for slide in demo.slides()
    } == {(s.name, s.patient, s.subtype, demo.path / f"demo-slides/{s.name}.tif") for s in ALL}
    assert {(s.generated, s.mpp, s.columns["stain"]) for s in demo.slides()} == {(True, 2.0, "H&E")}
    assert set(demo.cases.predictions()) == {slide.name for slide in ALL}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.file_name)
def test_an_example_is_found_where_it_was_cut(demo, example):
    best = demo.search(demo.path / "examples" / example.file_name).hits[0]
    assert (best.slide_id, best.same_tissue) == (example.slide.name, True)
    assert best.region.mirrored == example.region.mirrored
    assert iou(best.region, example.region) > 0.97


def test_the_outsider_finds_only_similar_tissue(demo):
    assert example_queries(demo.path)[-1].name == OUTSIDER
    hits = demo.search(example_queries(demo.path)[-1]).hits
    assert not any(hit.same_tissue for hit in hits)
    assert demo.slide(hits[0].slide_id).label == "adenocarcinoma"


def test_the_two_concepts_are_measured_and_tell_the_organs_apart(demo):
    results = demo.concepts.results
    fat, lymphoid = ([g.value for g in results.groups(name, "site")] for name in CONCEPTS)
    assert (fat[0], lymphoid[0]) == ("breast", "lymph node")
    assert all(one.trusted for one in results.by_slide(CONCEPTS))
    nodes = [one for one in results.by_slide("Lymphoid tissue") if "node" in one.slide_id]
    assert min(one.share for one in nodes) > 0.5
    assert all(demo.concepts.accuracy(name).found > 0.7 for name in CONCEPTS)


def test_the_audit_has_found_the_rescan_and_nothing_else(demo):
    conflict, same = demo.audit.findings()
    assert (conflict.kind, conflict.columns) == ("label_conflict", ("patient", "label"))
    assert conflict.slides == same.slides == ("breast-18-HE", "breast-31-HE")
    assert "turned by 165°" in same.message
    assert demo.audit.status().unchecked == 0
    assert demo.cases.model().report.trained_slides == len(FEW)


def test_a_wide_view_from_outside_is_not_taken_for_a_close_up(demo):
    result = demo.search(demo.path / "examples" / OUTSIDER)
    assert result.notes == ("This very tissue was not found.",)


def test_the_marks_bring_more_lymphoma_to_the_top(copy):
    lymphomas = []
    for label in ("Without marks", "With marks"):
        click(visit(copy, "search"), label)
        search = copy.history.get(copy.history.latest(1)[0].search_id)
        slides = [copy.slide(hit.slide_id) for hit in search.result.hits]
        assert "lymph-node-29" not in {slide.patient for slide in slides}
        # Only one other patient here has lymphoma, and a slide gives three hits.
        lymphomas.append(sum(slide.label == "diffuse lymphoma" for slide in slides[:3]))
    assert (search.options.like, search.options.unlike) == (marks.TICKS, marks.CROSSES)
    assert lymphomas[0] < lymphomas[1] == 3


def test_what_the_user_corrected_or_removed_stays_so(copy):
    assert "We filed a rescan" in words(app := visit(copy, "search"))
    copy.edit(RESCAN.name, SlideLabels(patient="breast-18", label="lobular carcinoma"))
    build.build_demo(copy.path)
    assert [finding.kind for finding in copy.audit.findings()] == ["same_tissue"]

    copy.remove([RESCAN.name, marks.QUERY.slide_id])
    copy.concepts.remove("Lymphoid tissue")
    build.build_demo(copy.path)
    assert len(copy.slides()) == len(ALL) - 2
    assert [concept.name for concept in copy.concepts.all()] == ["Fat"]
    assert "We filed a rescan" not in words(app := rerun(app))
    assert not {"With marks", "See the chart"} & {button.label for button in app.button}


@pytest.mark.parametrize("wanted", [False, True])
def test_the_welcome_page_downloads_only_if_asked(tmp_path, monkeypatch, wanted):
    monkeypatch.setenv("SLIDESCOUT_HOME", str(tmp_path / "home"))
    asked = []
    monkeypatch.setattr("engine.jobs.queue.Jobs.start", lambda *given: asked.append(given[2]))
    app = visit(Archive.open(tmp_path / "empty"), "search")
    assert "6 MB, from GitHub" in app.checkbox[0].label
    if wanted:
        app.checkbox[0].check()
    click(app, "Build the demo")
    assert asked == [build.build_demo, *[build.add_real_slides] * wanted]


def test_building_again_redoes_nothing(demo):
    before, fractions = (stamps(demo.path), demo.cases.model()), []
    build.build_demo(demo.path, on_progress=lambda progress: fractions.append(progress.fraction))
    assert (stamps(demo.path), demo.cases.model()) == before
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_a_failed_download_leaves_the_demo_and_the_next_adds_real_slides(
    copy, publish, small_slide, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(build, "REAL_SLIDES", [publish("real.tif", small_slide.read_bytes())])
    (tmp_path / "served/real.tif").unlink()
    assert main(["demo", "--download", "--no-serve", "--archive", str(copy.path)]) == 1
    printed = capsys.readouterr()
    assert "The demo is ready" in printed.out
    assert "has no real slides" in printed.err
    assert len(copy.slides()) == len(ALL)

    publish("real.tif", small_slide.read_bytes())
    build.add_real_slides(copy.path)
    assert [slide.slide_id for slide in copy.slides() if not slide.generated] == ["real"]
    assert (len(copy.slides()), copy.audit.status().unchecked) == (len(ALL) + 1, 0)


def test_a_real_archive_is_refused_and_left_alone(small_slide, tmp_path):
    archive = Archive.open(tmp_path / "archive")
    archive.index(small_slide)
    with pytest.raises(SlideScoutError, match="archive of real slides"):
        build.build_demo(archive.path)
    assert [slide.slide_id for slide in archive.slides()] == ["theirs"]
    assert not (archive.path / "demo-slides").exists()
    assert example_queries(archive.path) == []


def test_a_folder_that_cannot_be_written_gets_one_line(tmp_path):
    (tmp_path / "demo-slides").write_text("a file is in the way")
    with pytest.raises(SlideScoutError, match="cannot be written to"):
        build.build_demo(tmp_path)
