import errno
import os
import shutil
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from engine.errors import SlideScoutError
from engine.index import faiss_files, ivf_build, searching, segments
from engine.index.vector_index import VectorIndex


def flip_a_byte(path):
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        byte = file.read(1)[0]
        file.seek(status.st_size // 2)
        file.write(bytes([byte ^ 1]))
    # Some file systems' clocks are too coarse to show so quick a change.
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 4 * 10**9))


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def only(folder, suffix):
    (path,) = folder.glob(f"*{suffix}")
    return path


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def shards(shelf, index, early_ivf):
    shards = shelf.add(10, 500)
    index.update(shards)
    return shards


@pytest.mark.parametrize("suffix", [".faiss", ".rows", ".codes", ".cells", ".manifest"])
@pytest.mark.parametrize("harm", [Path.unlink, truncate, flip_a_byte])
def test_a_search_rebuilds_what_is_damaged(tmp_path, shelf, index, shards, suffix, harm):
    if sys.platform != "win32":  # Windows does not let a mapped file be harmed.
        index.search(shards, shelf.queries(), 1)
    harm(only(tmp_path, suffix))
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    fresh = VectorIndex(tmp_path, shelf.load)
    assert (fresh.verify(), fresh.describe(shards).indexed_rows) == ((), 5000)
    assert only(tmp_path, suffix)


def test_a_deleted_folder_is_rebuilt(tmp_path, shelf, index, shards):
    shutil.rmtree(tmp_path)
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert index.describe(shards).indexed_rows == 5000


def test_verify_finds_rot_that_a_large_files_date_hides(tmp_path, shelf, shards, monkeypatch):
    monkeypatch.setattr(segments, "ALWAYS_READ_BYTES", 0)
    path = only(tmp_path, ".rows")
    status = path.stat()
    flip_a_byte(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert VectorIndex(tmp_path, shelf.load).verify() == (f"{path} is missing or damaged.",)
    VectorIndex(tmp_path, shelf.load).repair(shards)
    assert VectorIndex(tmp_path, shelf.load).verify() == ()
    assert not path.exists()


@pytest.mark.parametrize("suffix", [".faiss", ".codes"])
def test_a_file_that_cannot_be_opened_is_rebuilt(tmp_path, shelf, shards, monkeypatch, suffix):
    monkeypatch.setattr(segments, "ALWAYS_READ_BYTES", 0)
    path = only(tmp_path, suffix)
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert shelf.recall(VectorIndex(tmp_path, shelf.load), shards, shelf.queries()) >= 0.95
    assert only(tmp_path, suffix) != path


def test_a_copy_is_used_as_it_is(tmp_path, tmp_path_factory, shelf, shards, monkeypatch):
    monkeypatch.setattr(segments, "ALWAYS_READ_BYTES", 0)
    copy = tmp_path_factory.mktemp("copy") / "Präparate 病理 [1]"
    shutil.copytree(tmp_path, copy, copy_function=shutil.copyfile)
    shelf.loads.clear()
    assert shelf.recall(VectorIndex(copy, shelf.load), shards, shelf.queries()) >= 0.95
    assert shelf.loads == []
    assert only(copy, ".rows").stat().st_mtime_ns == only(tmp_path, ".rows").stat().st_mtime_ns


def test_a_search_does_not_wait_for_a_writer(tmp_path, shelf, index, shards):
    only(tmp_path, ".faiss").unlink()
    with FileLock(tmp_path / "writer.lock"):
        assert shelf.recall(index, shards, shelf.queries()) == 1
    assert index.describe(shards).segments == 0


def test_a_segment_replaced_just_before_it_is_opened(tmp_path, shelf, index, shards, monkeypatch):
    grown = shards + shelf.add(10, 500)
    opening = searching.OpenSegment

    def open_too_late(folder, files):
        VectorIndex(tmp_path, shelf.load).update(grown)
        return opening(folder, files)

    monkeypatch.setattr(searching, "OpenSegment", open_too_late)
    assert shelf.recall(index, shards, shelf.queries()) >= 0.95
    assert index.describe(grown).indexed_rows == 10_000


def test_a_full_disk_leaves_the_index_as_it_was(tmp_path, shelf, index, shards, monkeypatch):
    files = set(tmp_path.iterdir())
    monkeypatch.setattr(ivf_build, "write_index", full_disk)
    grown = shards + shelf.add(10, 500)
    with pytest.raises(SlideScoutError, match="No space left on device"):
        index.update(grown)
    assert set(tmp_path.iterdir()) == files
    only(tmp_path, ".faiss").unlink()
    assert shelf.recall(index, grown, shelf.queries()) == 1


def test_a_failed_write_of_an_index_is_an_os_error(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        faiss_files.write_index(faiss_files.load_faiss().IndexFlatIP(4), tmp_path / "a.faiss")


def test_files_that_cannot_be_deleted_yet_go_later(tmp_path, shelf, index, shards, monkeypatch):
    old, unlink = only(tmp_path, ".rows"), Path.unlink

    def as_on_windows(path, **options):
        if path == old:
            raise PermissionError
        unlink(path, **options)

    grown = shards + shelf.add(10, 500)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", as_on_windows)
        index.update(grown)
    assert old.exists()
    assert shelf.recall(index, grown, shelf.queries()) >= 0.95
    (tmp_path / "left-by-a-killed-writer.partial").touch()
    index.update(grown)
    assert only(tmp_path, ".rows") != old
    assert not list(tmp_path.glob("*.partial"))
