"""`import-features --slides`: pixels are attached, checked, and not encoded."""

import shutil

import numpy as np
import pytest
import tifffile

from engine import Archive, SlideScoutError
from engine.demo.pyramids import write_pyramid
from engine.encoders.loading import load_window_encoder
from engine.ingest import indexing
from tests.support.archives import pixels_of, run_json
from tests.support.feature_files import write_stamp, write_trident

SIDE = 128
BLOCK = np.array([(x, y) for y in range(4) for x in range(4)]) * SIDE
CORNERS = {"colon-1": (128, 896), "node-1": (896, 640)}


def noise(seed, width=16):
    return np.random.default_rng(seed).normal(size=(len(BLOCK), width))


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """A block of tissue on glass, at another place on each slide."""
    folder = tmp_path_factory.mktemp("slides")
    for name, (x, y) in CORNERS.items():
        glass = np.full((1536, 1536, 3), 243, np.uint8)
        glass[y : y + 512, x : x + 512] = pixels_of(name, 512)
        write_pyramid(folder / f"{name}.tif", glass, 2.0)
    return folder


@pytest.fixture
def archive(tmp_path):
    return Archive.open(tmp_path / "archive")


@pytest.fixture
def job(tmp_path):
    for seed, (name, corner) in enumerate(CORNERS.items()):
        write_trident(tmp_path / "job" / f"{name}.h5", noise(seed), BLOCK + corner, SIDE)
    return tmp_path / "job"


def outcomes(report):
    return [(result.slide_id, result.status) for result in report.files]


def test_slides_are_attached_at_once_or_later_and_only_once(
    archive, job, slides, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(indexing, "task_for", None)
    (tmp_path / "labels.csv").write_text("slide_id,label\ncolon-1,tumour")
    archive.import_features(job / "colon-1.h5", encoder="toy", labels=tmp_path / "labels.csv")
    np.save(job / "lost.npy", noise(5))
    asked = "import-features", job, "--encoder", "toy", "--archive", archive.path
    status, lines, notes = run_json(capsys, *asked, "--slides", slides)
    assert (status, [line["status"] for line in lines]) == (0, ["indexed"] * 3)
    assert "No slide file has the name of these features (1): lost." in notes
    assert [(s.slide_id, s.has_pixels, s.width, s.mpp, s.label) for s in archive.slides()] == [
        ("colon-1", True, 1536, 2.0, "tumour"),
        ("lost", False, 0, None, None),
        ("node-1", True, 1536, 2.0, None),
    ]
    assert archive.embedding_sets() == ["imported-toy"]
    hit = archive.search("colon-1@384,1152,128,128", k=1, in_slide="node-1").hits[0]
    assert archive.pictures.cut(hit.place).mean() < 200

    moved = shutil.copytree(slides, tmp_path / "moved")
    for more in ((), ("--slides", moved)):
        assert [line["status"] for line in run_json(capsys, *asked, *more)[1]] == ["unchanged"] * 3
    assert archive.slide("node-1").path == slides / "node-1.tif"


def test_a_slide_that_has_moved_is_found_again(archive, job, slides, tmp_path):
    archive.import_features(job, encoder="toy", slides=shutil.copytree(slides, tmp_path / "old"))
    shutil.rmtree(tmp_path / "old")
    archive.import_features(job, encoder="toy", slides=slides)
    assert [slide.path.parent for slide in archive.slides()] == [slides] * 2


@pytest.mark.parametrize(
    ("corners", "side", "stated", "cause"),
    [
        (BLOCK + CORNERS["colon-1"], SIDE, {}, "only 0% of them touch its tissue"),
        (BLOCK + 1400, SIDE, {}, "reach beyond its 1,536 × 1,536 px"),
        ((BLOCK + CORNERS["node-1"]) / 4, SIDE / 4, {}, "fit it at 4 times"),
        ((BLOCK + CORNERS["node-1"]) * 2, SIDE * 2, {}, "fit it at 0.5 times"),
        (BLOCK + CORNERS["node-1"], SIDE, {"level0_width": 2000, "level0_height": 1536}, "2,000 ×"),
    ],
)
def test_patches_that_miss_the_tissue_refuse_that_slide_alone(
    archive, job, slides, corners, side, stated, cause
):
    write_trident(job / "node-1.h5", noise(1), corners, side, **stated)
    report = archive.import_features(job, encoder="toy", slides=slides)
    assert outcomes(report) == [("colon-1", "indexed"), (None, "failed")]
    assert all(part in report.files[1].error for part in ("node-1.h5", "node-1.tif", cause))
    assert len(list((archive.path / "previews").iterdir())) == 2


def test_micrometres_take_the_scale_of_the_attached_slide(archive, slides, tmp_path):
    path = write_stamp(tmp_path / "node-1.h5", noise(1), (BLOCK + CORNERS["node-1"]) * 2.0, 256)
    archive.import_features(path, encoder="toy")
    assert outcomes(archive.import_features(path, encoder="toy", slides=slides)) == [
        ("node-1", "indexed")
    ]
    assert archive.cases.patches.attention("node-1").boxes[0].tolist() == [960, 704, 128]


def test_a_concept_outlasts_attaching_and_is_measured_again(archive, job, slides):
    archive.import_features(job, encoder="toy")
    taught = archive.concepts.teach("gland", "colon-1@384,1152,256,256", "node-1@1152,896,256,256")
    archive.concepts.measure("gland")
    archive.import_features(job, encoder="toy", slides=slides)
    assert archive.concepts.get("gland").examples == taught.examples
    assert [one.out_of_date for one in archive.concepts.results.by_slide("gland")] == [True] * 2


def test_namesakes_are_told_apart_by_their_tissue(archive, job, slides, tmp_path):
    for name in CORNERS:
        (tmp_path / "batches" / name).mkdir(parents=True)
        shutil.copy(slides / f"{name}.tif", tmp_path / "batches" / name / "node-1.tif")
    archive.import_features(job / "node-1.h5", encoder="toy", slides=tmp_path / "batches")
    assert archive.slide("node-1").path.parent.name == "node-1"


def test_features_are_attached_to_the_scene_that_they_lie_on(archive, job, slides, tmp_path):
    (tmp_path / "scans").mkdir()
    with tifffile.TiffWriter(tmp_path / "scans" / "node-1.ome.tif", ome=True) as file:
        for name in CORNERS:
            file.write(tifffile.imread(slides / f"{name}.tif"), tile=(256, 256), photometric="rgb")
    archive.import_features(job / "node-1.h5", encoder="toy", slides=tmp_path / "scans")
    assert archive.slide("node-1").scene == 2
    assert archive.pictures.cut(archive.regions.resolve("node-1@1152,896,256,256")).mean() < 200


def test_indexing_its_file_gives_an_imported_slide_its_true_size(archive, job, slides):
    archive.import_features(job, encoder="toy")
    assert outcomes(archive.index(slides / "node-1.tif")) == [("node-1", "indexed")]
    assert (archive.slide("node-1").width, archive.slide("node-1").height) == (1536, 1536)


def test_a_folder_with_no_slides_changes_nothing(archive, job):
    with pytest.raises(SlideScoutError, match="holds no slides"):
        archive.import_features(job, encoder="toy", slides=job)
    assert archive.slides() == []


def test_a_picture_is_sought_with_the_encoder_that_made_the_features(archive, slides, tmp_path):
    network = load_window_encoder("resnet18", optimised=True)
    for name, corner in CORNERS.items():
        patches = np.stack([pixels_of(name, 512)[y : y + SIDE, x : x + SIDE] for x, y in BLOCK])
        write_trident(tmp_path / "job" / f"{name}.h5", network.embed(patches), BLOCK + corner, SIDE)
    archive.import_features(tmp_path / "job", encoder="ResNet18", slides=slides)
    for name, (x, y) in CORNERS.items():
        for mpp in (2.0, None):
            hit = archive.search(pixels_of(name, 512)[128:256, 256:384], k=1, mpp=mpp).hits[0]
            assert hit.id == f"{name}@{x + 320},{y + 192},128,128,0"


@pytest.mark.parametrize(
    ("width", "cause"), [(16, "have 16 values, and resnet18 gives 512"), (512, "weights differ")]
)
def test_another_encoder_of_that_name_is_not_used(archive, slides, tmp_path, width, cause):
    path = write_trident(tmp_path / "node-1.h5", noise(0, width), BLOCK + CORNERS["node-1"], SIDE)
    archive.import_features(path, encoder="resnet18", slides=slides)
    with pytest.raises(SlideScoutError, match=cause):
        archive.search(pixels_of("node-1", 512))


def test_features_given_with_an_indexed_slides_file_are_that_slides(archive, job, slides, tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text("slide_id,patient,label\ncolon-1,P1,\nnode-1,P2,benign")
    archive.index(slides, labels=table)
    table.write_text("slide_id,patient,label\ncolon-1,P1,polyp\nnode-1,P9,carcinoma")
    report = archive.import_features(job, encoder="toy", labels=table, slides=slides)
    assert outcomes(report) == [("colon-1", "indexed"), ("node-1", "indexed")]
    labels = [(one.patient, one.label) for one in archive.slides()]
    assert labels == [("P1", "polyp"), ("P9", "carcinoma")]
    assert report.notes[0].startswith("The table changed (2): node-1's patient from 'P2' to 'P9'")


def test_features_given_with_another_file_do_not_join_its_namesake(archive, job, slides, tmp_path):
    (tmp_path / "labels.csv").write_text("slide_id,patient,label\ncolon-1,P1,benign")
    archive.index(slides / "colon-1.tif", labels=tmp_path / "labels.csv")
    other = tifffile.imread(slides / "colon-1.tif")
    other[896:1408, 128:640] = pixels_of("node-1", 512)
    write_pyramid(tmp_path / "batch-2/colon-1.tif", other, 2.0)
    report = archive.import_features(job / "colon-1.h5", encoder="toy", slides=tmp_path / "batch-2")
    assert outcomes(report) == [("colon-1-2", "indexed")]
    added = archive.slide("colon-1-2")
    assert (added.patient, added.label, added.has_pixels) == (None, None, True)
