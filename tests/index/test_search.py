import faiss
import numpy as np
import pytest

from engine.arrays import unit_rows
from engine.errors import SlideScoutError
from engine.index import ivf_search, planning, searching, view
from engine.index.shards import Shard
from engine.index.vector_index import VectorIndex
from tests.support.vector_shards import CLUSTERS, Shelf

SIZES = {"exact": (20, ()), "flat": (200, ("flat",)), "ivf": (1000, ("IVF",))}
FILTERS = {
    "none": lambda number: number >= 0,
    "all but one shard": lambda number: number != 0,
    "all but the queries' cluster": lambda number: number % CLUSTERS != 0,
    "half": lambda number: number < 50,
    "a far cluster": lambda number: number % CLUSTERS == 7,
    "one shard": lambda number: number == 13,
}


@pytest.fixture(scope="module", params=SIZES)
def built(request, tmp_path_factory):
    rows, kinds = SIZES[request.param]
    shelf = Shelf()
    shards = shelf.add(100, rows)
    index = VectorIndex(tmp_path_factory.mktemp("index"), shelf.load)
    index.update(shards)
    assert index.describe(shards).kinds == kinds
    return shelf, index, shards


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("shortcut", [True, False])
def test_filters_keep_recall_and_fill_k(built, name, shortcut, request):
    if not shortcut:
        request.getfixturevalue("no_shortcut")
    shelf, index, shards = built
    allowed = FILTERS[name](np.arange(len(shards)))
    assert shelf.recall(index, shards, shelf.around(0, 60), allowed=allowed) >= 0.95


@pytest.mark.parametrize("k", [1, 100, 1500])
def test_any_k_keeps_recall(built, k, no_shortcut):
    shelf, index, shards = built
    assert shelf.recall(index, shards, shelf.queries(20), k) >= 0.95


def test_queries_unlike_the_archive_keep_recall(built, no_shortcut):
    shelf, index, shards = built
    assert shelf.recall(index, shards, -shelf.queries(60)) >= 0.95


@pytest.mark.parametrize("name", ["none", "a far cluster"])
def test_a_quick_search_finds_near_copies_and_fills_k(built, name, no_shortcut):
    shelf, index, shards = built
    copies = unit_rows(shelf.vectors["7"][:20] + 0.2 * shelf.queries(20))
    found = index.search(shards, copies, 8, FILTERS[name](np.arange(100)), quick=True)
    assert (found.shards >= 0).all()
    assert found.payload[:, 0].tolist() == [[7, row] for row in range(20)]


def test_codes_that_cannot_be_mapped_give_the_same_answers(
    tmp_path, shelf, index, early_ivf, no_shortcut, monkeypatch
):
    shards = shelf.add(20, 300)
    mapped = index.search(shards, shelf.queries(), 10)
    searching.close_segments(tmp_path)
    monkeypatch.delattr(faiss, "OnDiskInvertedLists", raising=False)
    assert np.array_equal(index.search(shards, shelf.queries(), 10).payload, mapped.payload)


@pytest.mark.parametrize("name", FILTERS)
def test_many_segments_answer_as_one(shelf, index, early_ivf, no_shortcut, monkeypatch, name):
    monkeypatch.setattr(planning, "MAX_SEGMENT_ROWS", 5000)
    shards = shelf.add(100, 200)
    index.update(shards)
    assert index.describe(shards).segments == 4
    allowed = FILTERS[name](np.arange(100))
    assert shelf.recall(index, shards, shelf.queries(), allowed=allowed) >= 0.95
    monkeypatch.setattr(ivf_search, "MAX_CODES", 100)
    assert (index.search(shards, shelf.queries(), 150, allowed).shards >= 0).all()


def test_an_index_of_an_older_format_is_replaced_quietly(tmp_path, shelf, index, caplog):
    old = [tmp_path / "000000000007.manifest", tmp_path / "old.rows"]
    for path in old:
        path.write_bytes(b"0\n[]")
    shards = shelf.add(10, 500)
    assert shelf.recall(index, shards, shelf.queries()) == 1
    assert (index.describe(shards).indexed_rows, caplog.text) == (5000, "")
    assert not any(path.exists() for path in old)


def test_fewer_rows_than_k_are_all_returned_and_padded(built):
    shelf, index, shards = built
    rows = shards[3].count
    found = index.search(shards, shelf.queries(2), rows + 5, np.arange(100) == 3)
    assert sorted(found.rows[0, :rows]) == list(range(rows))
    assert (found.shards[:, rows:] == -1).all()
    assert (found.rows[:, rows:] == -1).all()
    assert np.isneginf(found.scores[:, rows:]).all()


def test_nothing_allowed_no_shards_and_no_queries(built):
    shelf, index, shards = built
    found = index.search(shards, shelf.queries(2), 3, np.zeros(100, bool))
    assert (found.shards == -1).all()
    assert found.payload.shape == (2, 3, 2)
    assert (index.search((), shelf.queries(2), 3).shards == -1).all()
    assert index.search(shards, shelf.queries(0), 3).payload.shape == (0, 3, 2)


def test_the_list_given_decides_what_comes_back(built):
    shelf, index, shards = built
    changed = (*shelf.add(1, 50), *reversed(shards[1:]))
    queries = np.vstack([shelf.vectors["0"][:10], shelf.vectors[changed[0].key][:10]])
    assert shelf.recall(index, changed, queries) >= 0.95
    assert (index.search(changed, queries, 1).shards[10:] == 0).all()


def test_segments_are_searched_without_their_shards(tmp_path, shelf, index, early_ivf):
    shards = shelf.add(10, 500)
    index.update(shards)
    shelf.loads.clear()
    assert shelf.recall(VectorIndex(tmp_path, shelf.load), shards, shelf.queries()) >= 0.95
    assert shelf.loads == []


def test_loose_shards_are_read_once_if_there_is_room(shelf, index, monkeypatch):
    monkeypatch.setattr(view, "LOOSE_BLOCK_ROWS", 100)
    monkeypatch.setattr(view, "MAX_CACHED_BYTES", 200 * shelf.width * 4)
    shards = shelf.add(3, 100)
    for same in (shards, list(shards)):
        assert shelf.recall(index, same, shelf.queries()) == 1
    assert shelf.loads == ["0", "1", "2", "2"]


def test_a_vanished_shard_fails_the_search_until_it_leaves_the_list(shelf, index):
    shards = shelf.add(2, 50)
    with pytest.raises(SlideScoutError, match="77 has vanished"):
        index.search((*shards, Shard("77", 50)), shelf.queries(), 10)
    assert shelf.recall(index, shards, shelf.queries()) == 1


def test_empty_shards_among_others(shelf, index, early_ivf):
    shards = shelf.add(1, 0) + shelf.add(1, 5000) + shelf.add(2, 0) + shelf.add(1, 30)
    index.update(shards)
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert (index.search(shelf.add(1, 0), shelf.queries(), 2).shards == -1).all()


@pytest.mark.parametrize("width", [7, 448])
def test_ivf_takes_any_width(tmp_path, early_ivf, no_shortcut, width):
    shelf = Shelf(width)
    shards = shelf.add(20, 300)
    assert shelf.recall(VectorIndex(tmp_path, shelf.load), shards, shelf.queries()) >= 0.95


def test_ivf_of_identical_vectors(shelf, index, early_ivf, no_shortcut):
    shards = shelf.add(1, 5000)
    shelf.vectors["0"][:] = shelf.centres[0]
    assert shelf.recall(index, shards, shelf.queries()) == 1


def test_the_paper_graph_has_the_papers_settings_at_any_size(tmp_path):
    shelf = Shelf(512)
    shards = shelf.add(3, 100)
    index = VectorIndex(tmp_path, shelf.load, paper_graph=True)
    index.update(shards)
    written = faiss.read_index(str(next(tmp_path.glob("*.faiss"))))
    graph = written.hnsw
    assert (graph.nb_neighbors(1), graph.efConstruction, graph.efSearch) == (32, 200, 128)
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert shelf.recall(index, shards, shelf.queries(), allowed=np.arange(3) == 1) == 1
