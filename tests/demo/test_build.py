import shutil

import pytest

from engine.archive import Archive
from engine.demo import build
from engine.demo.cohort import cohort
from engine.demo.concepts import CONCEPTS
from engine.demo.examples import EXAMPLES, OUTSIDER, example_queries
from engine.demo.pyramids import write_pyramid
from engine.demo.tissue import draw_tissue
from engine.errors import SlideScoutError
from engine.geometry import iou

# Two patients of each subtype that an example is cut from, and one more that teaches a concept.
FEW = [s for s in cohort() if s.number in (1, 2, 6, 7, 11, 12, 21, 22, 27) and not s.cut]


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
def small_slide(tmp_path):
    path = tmp_path / "theirs.tif"
    write_pyramid(path, draw_tissue("diffuse lymphoma", (500, 400), seed=9), mpp=2.0)
    return path


def test_every_slide_is_labelled_marked_and_kept_inside(demo):
    assert {
        (slide.slide_id, slide.patient, slide.label, slide.path) for slide in demo.slides()
    } == {(s.name, s.patient, s.subtype, demo.path / f"demo-slides/{s.name}.tif") for s in FEW}
    assert {(s.generated, s.mpp, s.columns["stain"]) for s in demo.slides()} == {(True, 2.0, "H&E")}
    assert set(demo.cases.predictions()) == {slide.name for slide in FEW}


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


def test_building_again_redoes_nothing(demo):
    before, fractions = (stamps(demo.path), demo.cases.model()), []
    build.build_demo(demo.path, on_progress=lambda progress: fractions.append(progress.fraction))
    assert (stamps(demo.path), demo.cases.model()) == before
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_downloaded_slides_are_not_marked_generated(
    demo, publish, small_slide, tmp_path, monkeypatch
):
    folder = shutil.copytree(demo.path, tmp_path / "copy")
    monkeypatch.setattr(build, "REAL_SLIDES", [publish("real.tif", small_slide.read_bytes())])
    build.build_demo(folder, download=True)
    slides = Archive.open(folder).slides()
    assert [slide.slide_id for slide in slides if not slide.generated] == ["real"]
    assert len(slides) == len(FEW) + 1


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
