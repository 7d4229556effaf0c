"""The GPU logic runs against CPU stand-ins everywhere, and against a card where there is one."""

import faiss
import numpy as np
import pytest

from engine.index import gpu, searching
from engine.index.exact import nearest
from engine.index.status import describe_faiss


class FakeCard:
    """Stands in for FAISS's GPU functions. Like them, its indexes know no filter."""

    def __init__(self):
        self.copied, self.searches, self.wrong, self.error = [], 0, False, None

    def index_cpu_to_gpu(self, resources, device, index, options):
        if self.error:
            raise self.error
        self.copied.append(type(index).__name__)
        self.index = faiss.clone_index(index)
        return self

    def add(self, vectors):
        self.index.add(vectors)

    def search(self, queries, k):
        if self.error:
            raise self.error
        self.searches += 1
        return self.index.search(-queries if self.wrong else queries, k)

    def knn_gpu(self, resources, queries, bank, k, metric):
        self.index = faiss.IndexFlat(bank.shape[1], metric)
        self.add(bank)
        return self.search(queries, k)


@pytest.fixture(autouse=True)
def fresh_card(monkeypatch):
    monkeypatch.delenv("SLIDESCOUT_DEVICE", raising=False)
    monkeypatch.setattr(gpu, "CARD", gpu.GraphicsCard())
    monkeypatch.setattr(searching, "SEARCHES_BEFORE_GPU", 0)


@pytest.fixture
def card(monkeypatch):
    card = FakeCard()
    for name, value in {
        "get_num_gpus": lambda: 1,
        "StandardGpuResources": object,
        "GpuClonerOptions": type("Options", (), {}),
        "index_cpu_to_gpu": card.index_cpu_to_gpu,
        "knn_gpu": card.knn_gpu,
    }.items():
        monkeypatch.setattr(faiss, name, value, raising=False)
    return card


@pytest.fixture
def shards(shelf, early_ivf):
    return shelf.add(20, 300)


@pytest.mark.parametrize(
    ("flat_rows", "kind"), [(10_000, "IndexFlatIP"), (100, "IndexIVFScalarQuantizer")]
)
def test_segments_go_to_the_card_and_filters_hold(
    card, shelf, index, shards, monkeypatch, flat_rows, kind
):
    monkeypatch.setattr(gpu, "MAX_FLAT_ROWS", flat_rows)
    for allowed in (None, np.arange(20) != 3, np.arange(20) == 3):
        assert shelf.recall(index, shards, shelf.queries(), allowed=allowed) >= 0.95
    assert (card.copied, card.searches) == ([kind], 4)
    assert describe_faiss().endswith("on the GPU")


def test_a_card_that_disagrees_is_dropped_with_a_warning(card, shelf, index, shards, caplog):
    card.wrong = True
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert card.searches == 1
    assert "it found 0% of the rows that exact search finds" in caplog.text
    assert "the GPU failed" in describe_faiss()


def test_a_card_that_fails_later_costs_no_answer(card, shelf, index, shards, caplog):
    index.search(shards, shelf.queries(), 1)
    card.error = RuntimeError("CUDA error 719")
    for _ in range(2):
        assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert caplog.text.count("CUDA error 719") == 1


def test_a_full_card_stays_in_use_for_other_work(card, shelf, index, shards):
    card.error = RuntimeError("StandardGpuResources: alloc fail type FlatData")
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert gpu.CARD.usable


@pytest.mark.parametrize("reason", ["too large", "too few searches", "the CPU was asked for"])
def test_a_segment_stays_off_the_card(card, shelf, index, shards, monkeypatch, reason):
    if reason == "too large":
        monkeypatch.setattr(gpu, "MAX_BYTES", 1000)
    elif reason == "too few searches":
        monkeypatch.setattr(searching, "SEARCHES_BEFORE_GPU", 1)
    else:
        monkeypatch.setenv("SLIDESCOUT_DEVICE", "cpu")
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert card.copied == []


def test_k_beyond_the_cards_limit_goes_to_the_cpu(card, shelf, index, shards):
    assert shelf.recall(index, shards, shelf.queries(2), gpu.MAX_K + 1) >= 0.95
    assert card.searches == 1


@pytest.mark.parametrize("wrong", [False, True])
def test_exact_search_uses_the_card_if_it_is_right(card, shelf, wrong):
    card.wrong = wrong
    bank = shelf.around(0, 2000)
    allowed = np.arange(2000) % 2 == 0
    for _ in range(2):
        assert nearest(bank, bank[:40:2], 1, allowed)[1].ravel().tolist() == list(range(0, 40, 2))
    assert card.searches == (1 if wrong else 2)


@pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="FAISS has no GPU here")
@pytest.mark.parametrize("flat_rows", [10_000, 100])
def test_on_a_real_card(shelf, index, shards, monkeypatch, flat_rows):
    monkeypatch.setattr(gpu, "MAX_FLAT_ROWS", flat_rows)
    for allowed in (None, np.arange(20) == 3):
        assert shelf.recall(index, shards, shelf.queries(), allowed=allowed) >= 0.95
    bank = shelf.around(0, 2000)
    assert nearest(bank, bank[:20], 1)[1].ravel().tolist() == list(range(20))
    assert gpu.CARD.failure is None
    assert gpu.CARD.copies
