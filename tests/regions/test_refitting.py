"""The projection follows the slides that an archive holds, whatever came first or has gone."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from engine import Archive, Region
from engine.arrays import unit_rows
from engine.records.sets import EmbeddingSet, Member
from engine.records.slides import SlideRecord
from engine.sets import refitting
from engine.sets.compaction import CodeProjection, compact, read_pooled, saves_room
from engine.sets.projection import fit_projection
from engine.sets.refitting import load_projection, refit_if_due
from engine.sets.scales import guessed_scale_notes
from engine.store.catalog import Entry
from tests.support.archives import assert_found, cut, pixels_of, write_slide

WIDTH = 160
SET = EmbeddingSet("made-up", "dense", "made-up")
REGION = Region(250, 250, 280, 240, 50)


def tissue(organ, seed, count=200):
    """Anchors that vary in 64 directions of their organ's own, about a mean of its own."""
    own = np.random.default_rng(organ).normal(size=(65, WIDTH))
    return (4 * own[0] + np.random.default_rng(seed).normal(size=(count, 64)) @ own[1:]) / 8


def pairs(seed):
    return np.random.default_rng(seed).normal(0, 0.1, (200, WIDTH))


def open_store(folder):
    return Archive.open(folder)._store


def settle(store):
    refit_if_due(store, SET.name, store.catalog.snapshot().sets[SET.name].fitted_on)


def add(store, organ, seeds):
    entries = []
    for seed in seeds:
        stored = compact(tissue(organ, seed), pairs(seed))
        arrays = {"codes": stored.codes, "basis": stored.basis, "pairs": pairs(seed)}
        name, content = f"s{seed}", np.random.default_rng(seed).bytes(32).hex()
        member = Member(name, store.vectors.write(arrays), len(stored.codes))
        entries.append(Entry(SlideRecord(name, f"{name}.tif", content), {SET.name: member}))
    store.catalog.add([SET], entries)
    settle(store)


def current(store):
    return store.catalog.snapshot().sets[SET.name]


def test_a_later_organ_is_served_as_if_it_had_come_first(tmp_path):
    late, early = open_store(tmp_path / "late"), open_store(tmp_path / "early")
    add(late, 1, range(70))
    before = load_projection(late, current(late))
    add(late, 2, range(70, 85))
    add(early, 2, range(70, 85))
    add(early, 1, range(70))
    one, other = (load_projection(store, current(store)) for store in (late, early))
    assert np.array_equal(one.matrix, other.matrix)
    assert not np.allclose(one.mean, before.mean, atol=0.1)


def test_more_of_the_same_tissue_costs_no_new_index(tmp_path):
    store = open_store(tmp_path)
    add(store, 1, range(40))
    before = current(store)
    add(store, 1, [40])
    assert current(store) == before


def test_a_removed_slide_leaves_the_projection(tmp_path):
    store, never = open_store(tmp_path / "held"), open_store(tmp_path / "never")
    add(store, 1, range(40))
    add(never, 1, range(1, 40))
    store.catalog.remove(["s0"])
    settle(store)
    files = sorted(store.set_folder(SET.name).glob("projection-*"))
    assert [path.name.partition(".")[0] for path in files] == [current(store).projection] * 2
    one, other = (load_projection(each, current(each)) for each in (store, never))
    assert np.array_equal(one.mean, other.mean)
    assert np.array_equal(one.matrix, other.matrix)

    store.catalog.remove([f"s{seed}" for seed in range(1, 40)])
    settle(store)
    assert current(store).projection is None
    assert not list(store.set_folder(SET.name).glob("projection-*"))


def test_removing_a_slide_that_it_never_saw_costs_no_new_index(tmp_path, monkeypatch):
    monkeypatch.setattr(refitting, "_SAMPLED_SLIDES", 3)
    store = open_store(tmp_path)
    add(store, 1, range(5))
    before = current(store)
    last = max(store.catalog.snapshot().slides.values(), key=lambda slide: slide.content_id)
    store.catalog.remove([last.slide_id])
    settle(store)
    assert current(store) == before


def test_compacted_anchors_take_a_projection_fitted_later():
    pooled = tissue(1, 0, 2000).astype(np.float16)
    stored = compact(pooled, pairs(0))
    later = fit_projection(np.vstack([tissue(1, 1), tissue(2, 2)]), pairs(1))
    vectors = unit_rows(CodeProjection(later, stored.basis).unscaled(stored.codes))
    assert (vectors * later.apply(pooled)).sum(axis=1).min() > 0.999
    assert vectors == pytest.approx(later.apply(stored.restored()), abs=1e-4)


def test_only_anchors_that_pay_for_a_basis_are_compacted():
    assert [saves_room(np.empty((count, 448))) for count in (9, 108, 109)] == [False, False, True]
    assert not saves_room(np.empty((10_000, 48)))


def test_a_slide_is_stored_in_96_bytes_an_anchor(cohort_archive):
    searched = cohort_archive._open_sets.similar()
    files, shard = searched.store.vectors, searched.shards[0]
    assert not files.has(shard.key, "pooled")
    assert files.read(shard.key, "codes").nbytes == 96 * shard.count
    places, boxes = files.read(shard.key, "places"), files.boxes(shard.key)
    rows = [np.abs(places - box / (1, 1, 120)).sum(axis=1).argmin() for box in boxes]
    exact = searched.projection.apply(files.bag(shard.key))
    assert (searched.vectors(0).at(None)[rows] * exact).sum(axis=1).mean() > 0.95


def test_a_set_whose_projection_is_final_works_without_its_slide_files(tmp_path):
    archive = Archive.open(tmp_path / "archive")
    archive.index(write_slide(tmp_path / "gone", "colon-1"))
    searched = archive._open_sets.similar()
    store, key = searched.store, searched.shards[0].key
    anchors = searched.projection.apply(read_pooled(store.vectors, key))
    np.save(store.vectors.folder / key / "anchors.npy", anchors.astype(np.float16))
    for name in ("pooled", "pairs"):
        (store.vectors.folder / key / f"{name}.npy").unlink()
    final = replace(searched.embedding_set, frozen=True)
    store.catalog.save_set(final)
    shutil.rmtree(tmp_path / "gone")

    archive.index(write_slide(tmp_path / "in", "node-1"))
    assert store.catalog.snapshot().sets[final.name] == final
    assert not store.vectors.has(key, "pooled")
    assert_found(archive.search(cut(pixels_of("node-1", 500), REGION)), "node-1", REGION)
    assert archive.search(cut(pixels_of("colon-2", 500), REGION)).hits[0].slide_id == "colon-1"


def test_a_guessed_scale_is_named_as_one():
    stated, guessed = SlideRecord("a", "a.tif", "0", mpp=0.5), SlideRecord("b", "b.tif", "1")
    assert guessed_scale_notes([stated]) == ()
    (note,) = guessed_scale_notes([stated, guessed, guessed])
    assert note.startswith("No scale is stated for b, so this rests on a guess")
