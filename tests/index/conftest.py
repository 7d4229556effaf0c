import pytest

from engine.index import graph, ivf_search, planning
from engine.index.vector_index import VectorIndex
from tests.support.vector_shards import Shelf


@pytest.fixture
def shelf():
    return Shelf()


@pytest.fixture
def index(tmp_path, shelf):
    return VectorIndex(tmp_path, shelf.load)


@pytest.fixture
def early_ivf(monkeypatch):
    """Use IVF at sizes that would be scanned."""
    monkeypatch.setattr(planning, "MAX_FLAT_ROWS", 0)


@pytest.fixture
def no_shortcut(monkeypatch):
    """Go through the FAISS index even where a scan of so few rows would be quicker."""
    for module in (graph, ivf_search):
        monkeypatch.setattr(module, "scan_cost", lambda rows, queries: float("inf"))
