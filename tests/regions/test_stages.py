"""Each stage of the dense method, apart from the others."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from engine.arrays import unit_rows
from engine.encoders.loading import load_dense_encoder
from engine.progress import ignore_progress
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.regions.closer import Square
from engine.regions.matches import Matches
from engine.regions.voting import _fit
from engine.sets.anchors import AnchorEncoding
from engine.sets.encoding import Section, encode
from engine.sets.keypoint_files import indexed_rows, keypoint_arrays, packed, read_keypoints
from engine.sets.keypoints import detect_keypoints, index_vectors, mirror_descriptors
from engine.sets.pooling import pool_image
from engine.sets.projection import fit_projection
from engine.sets.scales import levels_of
from engine.sets.tiling import cover
from engine.slides.opening import open_slide
from engine.slides.tissue import Tissue
from engine.store.vectors import VectorFiles
from tests.support.archives import pixels_of, write_slide


@pytest.mark.parametrize(
    ("size", "mpp", "expected"),
    [
        ((100_000, 50_000), 0.25, [8, 16, 32, 64, 128, 256]),
        ((20_000, 20_000), None, [4, 8, 16, 32, 64]),
        ((1000, 1000), 0.5, [1, 2, 4]),
        ((236, 236), None, [1]),
        ((3000, 3000), 8.0, [1, 2, 4, 8]),
    ],
)
def test_the_levels(size, mpp, expected):
    slide = SlideRecord("a", "a", "a", width=size[0], height=size[1], mpp=mpp)
    assert list(levels_of(slide, 2.0)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_tiles_cover_each_tissue_cell_once_and_little_glass(seed):
    noise = np.random.default_rng(seed).normal(size=(200, 260)).astype(np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), 14)
    wanted = smooth > np.percentile(smooth, 80)
    covered = np.zeros(wanted.shape, int)
    for tile in cover(wanted, 40, 1):
        assert max(tile.rows, tile.columns) <= 40
        covered[tile.cells] += 1
    assert covered.max() == 1
    assert covered[wanted].all()
    assert covered.sum() < 1.5 * wanted.sum()


def test_tiled_optimised_anchors_equal_one_plain_pass(tmp_path):
    everything = Tissue(np.ones((110, 110), bool), np.zeros((110, 110, 3), np.uint8), 10.0)
    with open_slide(write_slide(tmp_path, "colon-1", 1100)) as slide:
        record = SlideRecord("colon-1", "", "0", width=1100, height=1100, mpp=2.0)
        section = Section(slide, record, everything)
        tiled = AnchorEncoding(EmbeddingSet("dense", "dense", "resnet18"), section)
        places = encode(section, [tiled], ignore_progress)[0].arrays["places"]
        pixels = pixels = slide.read(0, 0, (1100, 1100), 1)
    inner = np.all(np.abs(places[:, :2] - 550) < 400, axis=1) & (places[:, 2] == 1)
    plain = load_dense_encoder("resnet18", optimised=False)
    whole = pool_image(plain, pixels, np.ones((1100, 1100)), places[inner, :2], alone=True)
    # The mean is removed, or any two anchors would agree.
    first, second = (
        unit_rows(v - v.mean(axis=0)) for v in (whole, tiled.pooled[inner].astype("f4"))
    )
    agreement = np.sum(first * second, axis=1)
    assert agreement.mean() > 0.97
    assert agreement.min() > 0.85


def test_mirrored_descriptors_are_those_of_the_mirrored_image():
    grey = cv2.cvtColor(pixels_of("colon-1", 500), cv2.COLOR_RGB2GRAY)
    plain, flipped = (detect_keypoints(image, 1) for image in (grey, grey[:, ::-1].copy()))
    similarity = (
        index_vectors(mirror_descriptors(plain.descriptors)) @ index_vectors(flipped.descriptors).T
    )
    partners = flipped.places[similarity.argmax(axis=1)]
    error = np.hypot(500 - partners[:, 0] - plain.places[:, 0], partners[:, 1] - plain.places[:, 1])
    assert np.mean(error < 1.5) > 0.8


def test_stored_keypoints_take_42_bytes_and_keep_their_meaning(tmp_path):
    found = detect_keypoints(cv2.cvtColor(pixels_of("colon-1", 500), cv2.COLOR_RGB2GRAY), 1)
    found = found[np.unique(found.places[:, 0].astype("f4"), return_index=True)[1]]
    vectors, files = index_vectors(found.descriptors), VectorFiles(tmp_path)
    arrays = keypoint_arrays(packed(vectors), found.places, found.strengths)
    assert sum(array.nbytes for array in arrays.values()) == 42 * len(vectors)
    stored = read_keypoints(files, files.write(arrays))
    rows = np.argsort(stored.places[:, 0])
    np.testing.assert_allclose(stored.places[rows, :3], found.places[:, :3], rtol=0.025)
    assert np.cos(stored.places[rows, 3] - found.places[:, 3]).min() > 0.9999
    assert (stored.at(rows) * vectors).sum(axis=1).mean() > 0.985


@pytest.mark.parametrize("format_1", [False, True])
def test_the_indexed_fifth_covers_faint_tissue_too(tmp_path, format_1):
    rng, files = np.random.default_rng(0), VectorFiles(tmp_path)
    places = np.column_stack([rng.uniform(0, 720, (2, 1000)).T, np.full((1000, 2), 4)]).astype("f4")
    strengths = np.where(places[:, 0] < 360, 10, 1) * rng.uniform(0.5, 1, 1000)
    arrays = keypoint_arrays(packed(np.zeros((1000, 64))), places, strengths)
    if format_1:
        arrays = {"frames": places, "keypoints": np.ones((1000, 64), np.int8)}
    key = files.write(arrays)
    indexed = read_keypoints(files, key).places[indexed_rows(files, key)]
    assert len(indexed) == 200
    assert len(np.unique(indexed[:, :2] // 72, axis=0)) == 100


def test_a_slide_may_have_no_keypoints(tmp_path):
    files = VectorFiles(tmp_path)
    key = files.write(keypoint_arrays(packed(np.empty((0, 64))), np.empty((0, 4)), np.empty(0)))
    assert read_keypoints(files, key).at(indexed_rows(files, key)).shape == (0, 64)


def test_the_projection_ignores_what_pairs_differ_in():
    rng = np.random.default_rng(0)
    nuisance = rng.normal(size=(8, 128))
    spots = rng.normal(size=(500, 128))
    first, second = (spots + 3 * rng.normal(size=(500, 8)) @ nuisance for _ in range(2))

    def share_matched(a, b):
        return np.mean((unit_rows(a) @ unit_rows(b).T).argmax(axis=1) == np.arange(len(a)))

    projection = fit_projection(first[:250], (first - second)[:250])
    assert share_matched(first[250:], second[250:]) < 0.1
    assert share_matched(projection.apply(first[250:]), projection.apply(second[250:])) > 0.7


def test_one_anchor_is_enough_to_fit_a_projection():
    pooled = np.random.default_rng(0).uniform(size=(1, 448))
    vector = fit_projection(pooled, 0.1 * pooled).apply(pooled)
    assert np.linalg.norm(vector) == pytest.approx(1)


def test_points_that_all_match_one_point_support_no_pose():
    query = np.array([-40, 40, -40j, 40j, -1, 1])
    # The first four are dropped as the fit tightens, and the last two land on one point.
    slide = query + np.array([4j, 4j, -4j, -4j, 1, -1])
    matches = Matches(np.zeros(6, int), np.zeros(6, bool), query, slide, np.ones(6), np.ones(6))
    proposal = _fit(matches, np.arange(6), 100)
    assert len(proposal.query_points) == 1
    assert np.linalg.det(proposal.matrix) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("pixels", "level", "sharp"), [(380, 7.6, True), (1500, 7.6, True), (380, 2, False)]
)
def test_a_40x_scan_may_hold_a_tiny_view_however_the_screen_enlarged_it(pixels, level, sharp):
    assert Square(0, 0, 0, level).is_sharp_enough(SimpleNamespace(side=pixels), 54) is sharp
