"""Slide search from pixels, with the real ResNet-18 as both encoders."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from engine import Archive
from engine.cases import finetuning
from engine.demo.tissue import draw_tissue
from engine.errors import SlideScoutError
from engine.ingest.encoding import open_section
from engine.notes import Remedy
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideLabels
from engine.sets.patches import patch_boxes
from engine.sets.teachers import seen_slides

SUBTYPES = {"gland": "adenocarcinoma", "node": "diffuse lymphoma"}


def draw(path, kind, seed):
    Image.fromarray(draw_tissue(SUBTYPES[kind], (800, 800), seed)).save(path)
    return path


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    """Three slides of each kind. The last of each is in the `test` split."""
    folder = tmp_path_factory.mktemp("pixels")
    archive = Archive.open(folder / "archive")
    paths = [draw(folder / f"{kind}{n}.png", kind, n) for kind in SUBTYPES for n in range(3)]
    archive.index(paths, mpp=0.5)
    for path in paths:
        split = {"split": "test" if path.stem.endswith("2") else "train"}
        archive.edit(path.stem, SlideLabels(label=path.stem[:-1], columns=split))
    return archive


@pytest.fixture
def archive(indexed, tmp_path):
    return Archive.open(shutil.copytree(indexed.path, tmp_path / "archive"))


def crop(archive, patch):
    region = patch.region
    with Image.open(archive.slide(patch.slide_id).path) as image:
        return image.crop([round(value) for value in (*region.corners[0], *region.corners[2])])


def test_patches_lie_edge_to_edge_on_tissue_at_the_encoders_scale(indexed):
    slide = replace(indexed._store.catalog.snapshot().slide("node0"), mpp=0.25)
    with open_section(indexed._store.path_of(slide), slide) as section:
        boxes = patch_boxes(section, EmbeddingSet("grid", "patches", "any", mpp=0.5, stride=100))
    assert set(boxes[:, 2]) == {200}
    assert set(boxes[:, :2].ravel()) == {100, 300, 500, 700}


def test_a_slide_file_gets_one_answer_whether_or_not_it_joins(archive, tmp_path):
    path = draw(tmp_path / "new.png", "node", 9)
    outside = archive.similar(path, k=3, mpp=0.5, remember=False, filter="none")
    assert len(archive.slides()) == 6
    inside = archive.similar(path, k=3, mpp=0.5, patient="p", filter="none")
    assert [hit.label for hit in inside.hits] == ["node"] * 3
    assert [hit.score for hit in outside.hits] == pytest.approx([h.score for h in inside.hits])
    assert (inside.joined, archive.slide("new").patient) == (True, "p")


def test_clam_chooses_patches_and_a_new_slide_takes_the_same_road(archive, tmp_path):
    cases = archive.cases
    everything = cases.embed_patches("resnet18")
    assert "costs no more than CLAM's" in everything.notes[0]
    chosen = cases.embed_patches("resnet18", selection="on", selector_encoder="resnet18")
    assert sum(f.anchors for f in chosen.files) < sum(f.anchors for f in everything.files)
    assert {f.status for f in cases.embed_patches("resnet18").files} == {"unchanged"}

    report = archive.train()
    assert (report.trained_slides, report.accuracy) == (4, 1.0)
    result = archive.similar(draw(tmp_path / "new.png", "gland", 9), mpp=0.5)
    assert (result.predicted_label, result.joined) == ("gland", True)
    assert "clam" in result.embedding_set
    attention = cases.patches.attention("new")
    assert (attention.weights.sum(), attention.boxes.shape[1]) == (pytest.approx(1), 3)

    patch = cases.patches.pairs("new", "gland0")[0].second
    best = cases.patches.similar(crop(archive, patch))[0]
    assert (best.patch, best.score) == (patch, pytest.approx(1, abs=1e-3))

    late = archive.index(draw(tmp_path / "late.png", "node", 8), mpp=0.5)
    assert f"lacks late. {Remedy.EMBED_PATCHES.value}" in late.notes[-1]
    archive.sets.remove("patches-resnet18")
    with pytest.raises(SlideScoutError, match="the removed set 'patches-resnet18'"):
        archive.similar("late")


def test_an_image_is_a_patch_query_among_the_anchors_too(indexed):
    image = draw_tissue(SUBTYPES["node"], (800, 800), 9)[300:500, 300:500]
    assert [hit.label for hit in indexed.cases.patches.similar(image, k=2)] == ["node"] * 2


def test_fine_tuning_yields_a_named_encoder(archive, monkeypatch):
    monkeypatch.setattr(finetuning, "_MOST_PATCHES_A_SLIDE", 2)
    tuned = archive.cases.finetune("resnet18", "ours")
    assert (tuned.slides, tuned.patches) == (3, 6)
    snapshot = archive._store.catalog.snapshot()
    (known,) = (s for s in snapshot.sets.values() if s.encoder == "ours")
    assert known.weights_path.is_file()
    seen = seen_slides(archive._store, snapshot, known)
    assert len(seen) == 3 and seen.isdisjoint({"gland2", "node2"})
    with pytest.raises(SlideScoutError, match="unused name"):
        archive.cases.finetune("resnet18", "ours")
    archive.remove(min(seen))
    with pytest.raises(SlideScoutError, match="Fine-tune a new one"):
        archive.cases.embed_patches("ours")


@pytest.mark.usefixtures("brief_training")
def test_without_a_test_split_clam_spares_patients_and_forgets_a_removed_one(archive):
    for slide in archive.slides():
        archive.edit(slide.slide_id, SlideLabels(columns={"split": "train"}))

    def embed():
        archive.cases.embed_patches("resnet18", selection="on", selector_encoder="resnet18")
        snapshot = archive._store.catalog.snapshot()
        return seen_slides(archive._store, snapshot, snapshot.chosen("slide"))

    seen, result = embed(), archive.train()
    scored = {slide.slide_id for slide in archive.cases.bank.slides() if slide.held_out_label}
    assert (len(seen), result.held_out_slides, len(scored - seen)) == (4, 2, 2)
    archive.remove(min(seen))
    assert "Encode the patches again" in " ".join(archive.similar(max(seen)).notes)
    assert embed() and "removed" not in " ".join(archive.similar(max(seen)).notes)


def test_features_named_after_a_slide_join_it(archive, tmp_path):
    np.save(tmp_path / "node0.npy", np.ones((3, 8)))
    archive.import_features(tmp_path / "node0.npy", encoder="theirs")
    assert (len(archive.slides()), archive.slide("node0").has_pixels) == (6, True)
    assert archive.similar("node0").embedding_set == "imported-theirs"
    assert archive.similar("node1").embedding_set == "dense-resnet18"


def test_a_slide_query_takes_no_other_slides_place(archive, tmp_path):
    archive.similar(draw(tmp_path / "query.png", "node", 9), mpp=0.5, patient="p")
    np.save(tmp_path / "theirs.npy", np.ones((3, 8)))
    archive.import_features(tmp_path / "theirs.npy", encoder="theirs")
    before = archive.slides()
    for name in ("query", "theirs"):
        result = archive.similar(draw(tmp_path / f"{name}.png", "gland", 9), mpp=0.5)
        assert f"taken the place of {name}" in result.notes[0]
        assert (result.slide_id, result.hits[0].label) == (None, "gland")
    assert archive.slides() == before


def test_a_damaged_bag_is_a_note_on_an_index_that_succeeded(archive, tmp_path, monkeypatch):
    def damaged(*_):
        raise SlideScoutError("bag.npy is missing or damaged.")

    monkeypatch.setattr("engine.store.vectors.VectorFiles.bag", damaged)
    report = archive.index(draw(tmp_path / "new.png", "node", 9), mpp=0.5)
    assert report.files[0].status == "indexed"
    assert report.notes == ("The memory bank could not be updated: bag.npy is missing or damaged.",)
