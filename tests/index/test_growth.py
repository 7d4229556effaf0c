import math
import threading

import numpy as np

from engine.index import planning
from engine.index.rows import RowLayout
from engine.index.segments import Kind, Segment
from engine.index.shards import Shard, total_rows
from engine.index.vector_index import VectorIndex


def carried_out(segments, shards, **options):
    """The segments after a plan, with no files, and how many rows it wrote."""
    due = planning.plan(segments, shards, None, **options)
    built = [
        Segment(
            "", due.kind, RowLayout(1, 1), *zip(*((s.key, s.count) for s in group), strict=True), ()
        )
        for group in due.build
    ]
    return [*due.keep, *built], sum(map(total_rows, due.build))


def test_adding_slides_one_by_one_rewrites_each_row_a_few_times():
    shards, segments, written = [], [], 0
    for number, count in enumerate(np.random.default_rng(0).integers(500, 40_000, 1500)):
        shards.append(Shard(str(number), int(count)))
        segments, rows = carried_out(segments, shards)
        written += rows
        assert len(segments) <= 2 + math.log2(len(shards))
    assert written / total_rows(shards) < 8
    assert max(segment.rows for segment in segments) <= planning.MAX_SEGMENT_ROWS


def test_a_huge_archive_is_built_in_bounded_segments_that_then_stay():
    shards = [Shard(str(number), 12_000) for number in range(25_000)]
    segments, written = carried_out([], shards)
    assert (len(segments), written) == (18, 300_000_000)
    assert {segment.kind for segment in segments} == {Kind.IVF}
    assert carried_out(segments, [*shards, Shard("new", 12_000)])[1] == 12_000


def test_a_large_segment_is_rebuilt_when_a_tenth_is_removed_or_on_a_purge():
    shards = [Shard(str(number), 10_000) for number in range(100)]
    segments, _ = carried_out([], shards)
    assert carried_out(segments, shards[5:])[1] == 0
    assert carried_out(segments, shards[5:], purge=True)[1] == 950_000
    assert carried_out(segments, shards[11:])[1] == 890_000


def test_the_index_changes_kind_as_it_grows(shelf, index, monkeypatch):
    monkeypatch.setattr(planning, "MAX_FLAT_ROWS", 10_000)
    shards, kinds = (), []
    for rows in (1000, 5000, 15_000):
        shards += shelf.add(10, rows // 10)
        index.update(shards)
        kinds.append(index.describe(shards).kinds)
        assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert kinds == [(), ("flat",), ("IVF",)]
    assert str(index.describe(shards)) == "21,000 vectors, IVF index of 2 MB"


def test_an_update_with_nothing_due_reads_and_writes_nothing(tmp_path, shelf, index, early_ivf):
    shards = shelf.add(10, 500)
    index.update(shards)
    files = set(tmp_path.iterdir())
    shelf.loads.clear()
    index.update(shards + shelf.add(1, 100))
    assert (shelf.loads, set(tmp_path.iterdir())) == ([], files)


def test_removed_shards_leave_the_files(tmp_path, shelf, index, early_ivf):
    shards = shelf.add(10, 500)
    index.update(shards)
    assert index.describe(shards).indexed_rows == 5000
    index.update(shards[1:])
    assert index.describe(shards).indexed_rows == 4500
    index.update(())
    assert {path.suffix for path in tmp_path.iterdir()} <= {".manifest", ".lock"}


def test_a_shard_that_vanishes_before_the_build_is_left_out(shelf, index, early_ivf):
    shards = shelf.add(10, 500)
    index.update((Shard("77", 500), *shards))
    assert index.describe(shards).indexed_rows == 5000
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95


def test_searches_stay_right_while_another_writer_merges(tmp_path, shelf, index, early_ivf):
    latest = [shelf.add(1, 4200)]
    index.update(latest[0])
    done, answers = threading.Event(), []

    def keep_searching():
        while not done.wait(0.01):
            shards = latest[-1]
            try:
                found = index.search(shards, shelf.vectors[shards[-1].key][:3], 1)
                answers.append((found.shards == len(shards) - 1).all())
            except Exception as error:
                answers.append(error)

    readers = [threading.Thread(target=keep_searching) for _ in range(4)]
    for reader in readers:
        reader.start()
    try:
        writer = VectorIndex(tmp_path, shelf.load)
        for _ in range(7):
            latest.append(latest[-1] + shelf.add(1, 4200))
            writer.update(latest[-1])
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert set(answers) == {True}
    assert index.describe(latest[-1]).segments == 1
