"""The GPU logic runs against CPU stand-ins everywhere, and against a card where there is one."""

import threading

import faiss
import numpy as np
import pytest

from engine.hardware import Trial
from engine.index import gpu
from engine.index.exact import nearest
from engine.index.status import describe_faiss
from engine.processes import start_module
from engine.upkeep import gpus
from tests.support.fake_faiss_card import FakeCard


@pytest.fixture(autouse=True)
def fresh_card(monkeypatch):
    monkeypatch.delenv("SLIDESCOUT_DEVICE", raising=False)
    monkeypatch.setattr(gpu, "CARD", fresh := gpu.GraphicsCard())
    yield
    fresh.close()


@pytest.fixture
def untried_card(monkeypatch):
    card = FakeCard()
    for name, value in card.functions.items():
        monkeypatch.setattr(faiss, name, value, raising=False)
    return card


@pytest.fixture
def card(untried_card, monkeypatch):
    monkeypatch.setattr(gpu.CARD, "run_trials", lambda rows: [Trial("flat index", 1, 0.9, 5)])
    return untried_card


@pytest.fixture
def driver(untried_card, monkeypatch):
    """Choose what the real child process meets."""

    def choose(kind):
        def start(module, *arguments, **options):
            return start_module("tests.support.fake_faiss_card", kind, *arguments, **options)

        monkeypatch.setattr(gpu, "start_module", start)

    return choose


def warm(index, shelf, shards):
    """Search once, and wait for the copies that this starts."""
    index.search(shards, shelf.queries(), 1)
    return gpu.CARD.usable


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
    assert warm(index, shelf, shards)
    card.searches = 0
    for allowed in (None, np.arange(20) != 3, np.arange(20) == 3):
        assert shelf.recall(index, shards, shelf.queries(), allowed=allowed) >= 0.95
    assert (card.copied, card.searches) == ([kind], 3)
    assert describe_faiss().endswith("on the GPU")


def test_a_card_that_disagrees_is_dropped_with_a_warning(card, shelf, index, shards, caplog):
    card.wrong = True
    assert not warm(index, shelf, shards)
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert card.searches == 1
    assert "it found 0% of the rows that exact search finds" in caplog.text
    assert "the GPU failed" in describe_faiss()


def test_a_card_that_fails_later_costs_no_answer(card, shelf, index, shards, caplog):
    warm(index, shelf, shards)
    card.error = RuntimeError("CUDA error 719")
    for _ in range(2):
        assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert caplog.text.count("CUDA error 719") == 1


def test_an_error_of_any_kind_in_a_copy_gives_way_to_the_cpu(
    card, shelf, index, shards, monkeypatch
):
    def refuse(*arguments):
        raise AssertionError

    monkeypatch.setattr(gpu, "empty_index", refuse)
    assert not warm(index, shelf, shards)
    assert gpu.CARD.failure == "AssertionError"


def test_a_trial_that_ends_with_a_stray_line_is_a_failure(untried_card, monkeypatch):
    monkeypatch.setattr(gpu, "start_module", lambda *_, **pipes: start_module("this", **pipes))
    assert not gpu.CARD.usable
    assert "Namespaces are one honking great idea" in gpu.CARD.failure


def test_a_full_card_stays_in_use_for_other_work(card, shelf, index, shards):
    card.error = RuntimeError("StandardGpuResources: alloc fail type FlatData")
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert gpu.CARD.usable


@pytest.mark.parametrize("reason", ["too large", "the CPU was asked for"])
def test_a_segment_stays_off_the_card(card, shelf, index, shards, monkeypatch, reason):
    if reason == "too large":
        monkeypatch.setattr(gpu, "MAX_BYTES", 1000)
    else:
        monkeypatch.setenv("SLIDESCOUT_DEVICE", "cpu")
    warm(index, shelf, shards)
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert card.copied == []


def test_k_beyond_the_cards_limit_goes_to_the_cpu(card, shelf, index, shards):
    warm(index, shelf, shards)
    before = card.searches
    assert shelf.recall(index, shards, shelf.queries(2), gpu.MAX_K + 1) >= 0.95
    assert card.searches == before > 0


@pytest.mark.parametrize("wrong", [False, True])
def test_exact_search_uses_the_card_if_it_is_right(card, shelf, wrong):
    card.wrong = wrong
    assert gpu.CARD.usable
    bank = shelf.around(0, 2000)
    allowed = np.arange(2000) % 2 == 0
    for _ in range(2):
        assert nearest(bank, bank[:40:2], 1, allowed)[1].ravel().tolist() == list(range(0, 40, 2))
    assert card.searches == (1 if wrong else 2)


def test_no_search_waits_for_the_copy(card, shelf, index, shards, monkeypatch):
    copying, finish = threading.Event(), threading.Event()
    add = card.add
    monkeypatch.setattr(card, "add", lambda rows: (copying.set(), finish.wait(60), add(rows)))
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert copying.wait(60)
    bank = shelf.around(0, 2000)
    assert nearest(bank, bank[:20], 1)[1].ravel().tolist() == list(range(20))
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert card.searches == 0
    finish.set()
    assert gpu.CARD.usable
    assert [copy.ready for copy in gpu.CARD.copies] == [True]


@pytest.mark.parametrize(
    ("kind", "failure"), [("broken", "CUDA error 803"), ("wrong", "found 0%"), ("absent", "None")]
)
def test_a_bad_driver_costs_only_a_child(driver, untried_card, shelf, index, shards, kind, failure):
    driver(kind)
    assert not warm(index, shelf, shards)
    assert failure in str(gpu.CARD.failure)
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert untried_card.copied == []


def test_a_hung_driver_holds_up_neither_searches_nor_the_end(driver, shelf, index, shards, caplog):
    driver("hung")
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    gpu.CARD.close()
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("kind", "statuses", "said"),
    [
        ("sound", ["ok"] * 3, "Agreement with the CPU is 1.0000, at "),
        ("wrong", ["problem"] * 3, "is 0.0000, and must be 0.9"),
        ("broken", ["problem"], "CUDA error 803"),
    ],
)
def test_doctor_tries_each_kind_of_search(driver, monkeypatch, kind, statuses, said):
    driver(kind)
    monkeypatch.setattr(gpus, "_SEARCHED_ROWS", 2000)
    monkeypatch.setattr(gpus, "choose_device", lambda: "cpu")
    findings = list(gpus.check_gpus())
    assert [one.status for one in findings] == statuses
    assert all(said in one.detail for one in findings)


@pytest.mark.parametrize("flat_rows", [10_000, 100])
def test_on_a_real_card(shelf, index, shards, monkeypatch, flat_rows):
    monkeypatch.setattr(gpu, "MAX_FLAT_ROWS", flat_rows)
    if not warm(index, shelf, shards) and gpu.CARD.failure is None:
        pytest.skip("FAISS has no GPU here")
    for allowed in (None, np.arange(20) == 3):
        assert shelf.recall(index, shards, shelf.queries(), allowed=allowed) >= 0.95
    bank = shelf.around(0, 2000)
    assert nearest(bank, bank[:20], 1)[1].ravel().tolist() == list(range(20))
    assert gpu.CARD.failure is None
    assert gpu.CARD.copies
