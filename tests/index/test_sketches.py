import numpy as np
import pytest

from engine.arrays import unit_rows
from engine.index import planning
from engine.index.filtering import RowFilter
from engine.index.vector_index import VectorIndex
from tests.support.vector_shards import Shelf


@pytest.fixture(scope="module")
def sketched(tmp_path_factory):
    shelf = Shelf(64)
    shards = shelf.add(20, 600)
    index = VectorIndex(tmp_path_factory.mktemp("sketches"), shelf.load, sketches=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "MAX_SEGMENT_ROWS", 6000)
        index.update(shards)
    return shelf, index, shards


def test_sketches_take_less_room_than_a_byte_a_value(sketched):
    _, index, shards = sketched
    summary = index.describe(shards)
    assert (summary.kinds, summary.segments) == (("IVF of sketches",), 2)
    assert summary.disk_bytes < 44 * summary.indexed_rows


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("number", [3, 17])
def test_a_near_copy_comes_first_with_about_its_cosine(sketched, number, quick):
    shelf, index, shards = sketched
    originals = shelf.vectors[str(number)][:50]
    copies = unit_rows(originals + 0.3 * shelf.queries(50))
    found = index.search(shards, copies, 4, quick=quick)
    assert found.payload[:, 0].tolist() == [[number, row] for row in range(50)]
    assert 0 < ((copies * originals).sum(axis=1) - found.scores[:, 0]).mean() < 0.04


def test_a_filter_holds(sketched):
    shelf, index, shards = sketched
    found = index.search(shards, shelf.vectors["3"][:50], 4, np.arange(20) != 3)
    assert (found.shards >= 0).any()
    assert 3 not in found.shards


@pytest.mark.parametrize("seed", range(20))
def test_a_filters_bitmap_is_that_of_its_rows(seed):
    rng = np.random.default_rng(seed)
    counts, allowed = rng.integers(0, [3, 20, 9] * 10), rng.random(30) < 0.5
    wanted, rows = np.repeat(allowed, counts), RowFilter(counts, allowed)
    assert rows.rows().tolist() == np.flatnonzero(wanted).tolist()
    selector = rows.selector()
    assert [selector.is_member(row) for row in range(len(wanted))] == wanted.tolist()
