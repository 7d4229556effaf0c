import numpy as np
import pytest

from engine.index.exact import nearest
from engine.index.ranking import Ranked, recall, scan


@pytest.mark.parametrize("count", [1, 100])
def test_nearest_equals_a_full_sort(shelf, count):
    bank, queries = shelf.around(0, 500, seed=1), shelf.queries(count)
    allowed = np.arange(500) % 7 == 0
    scores, rows = nearest(bank, queries, 5, allowed)
    everything = np.where(allowed, queries @ bank.T, -np.inf)
    assert np.array_equal(rows, np.argsort(-everything, axis=1)[:, :5])
    np.testing.assert_allclose(scores, np.take_along_axis(everything, rows, 1), atol=1e-5)


def test_nearest_pads_when_too_few_rows_are_allowed():
    bank = np.eye(3, dtype=np.float16)
    scores, rows = nearest(bank, bank[2:], 3, np.array([False, False, True]))
    assert rows.tolist() == [[2, -1, -1]]
    assert scores.tolist() == [[1, -np.inf, -np.inf]]
    assert nearest(bank[:0], bank[:1], 2)[1].tolist() == [[-1, -1]]


def test_a_scan_joins_blocks_of_any_size():
    bank = np.eye(3, dtype=np.float32)
    blocks = [
        (np.array([7, 9]), bank[:2]),
        (np.array([], int), bank[:0]),
        (np.array([4]), bank[2:]),
    ]
    found = scan(blocks, np.array([[-1, 3, 2]], np.float32), 4)
    assert found.rows.tolist() == [[9, 4, 7, -1]]
    assert found.scores.tolist() == [[3, 2, -1, -np.inf]]


def test_recall_counts_ties_and_not_missing_rows():
    exact = Ranked(np.array([[0.9, 0.5, -np.inf]]), np.array([[1, 2, -1]]))
    assert recall(Ranked(np.array([[0.9, 0.5, -np.inf]]), np.array([[1, 7, -1]])), exact) == 1
    assert recall(Ranked(np.array([[0.9, 0.4, -np.inf]]), np.array([[1, 7, -1]])), exact) == 0.5
