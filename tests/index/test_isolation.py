import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from engine.errors import SlideScoutError
from engine.index import isolation
from engine.index.exact import nearest

# No `if __name__ == "__main__"`, as in a user's five-line script.
SCRIPT = """
import sys
from pathlib import Path
from engine.index.exact import nearest
from engine.index.status import describe_faiss
from engine.index.vector_index import VectorIndex
from tests.support.vector_shards import Shelf

print("started")
shelf = Shelf()
index = VectorIndex(Path(sys.argv[1]), shelf.load)
shards = ()
for rows in (500, 7000):
    shards += shelf.add(10, rows)
    index.update(shards)
    print(*index.describe(shards).kinds, shelf.recall(index, shards, shelf.queries()) > 0.95)
print(nearest(shelf.centres, shelf.centres[3:4], 1)[1].item())
print(describe_faiss().endswith("a process of its own"), "faiss" in sys.modules)
"""


@pytest.fixture
def isolated(monkeypatch):
    monkeypatch.setenv(isolation.ISOLATE_VARIABLE, "1")
    yield
    isolation.stop_children()


def test_a_script_builds_and_searches_without_importing_faiss(tmp_path, isolated):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    run = subprocess.run(
        [sys.executable, script, "index"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    assert run.stderr == ""
    assert run.stdout.splitlines() == ["started", "flat True", "IVF True", "3", "True False"]


def test_macos_is_isolated(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert isolation.is_isolated()


def test_a_child_is_reused_and_replaced_when_killed(isolated):
    child = isolation._call_in_child(os.getpid)
    assert isolation._call_in_child(os.getpid) == child != os.getpid()
    os.kill(child, 9)
    assert nearest(np.eye(3), np.eye(3)[1:2], 1)[1].item() == 1


def test_a_childs_error_is_raised_here_and_it_goes_on(isolated):
    with pytest.raises(FileNotFoundError):
        isolation._call_in_child(Path("no such file").read_bytes)
    assert isolation._call_in_child(print) is None


def test_a_call_that_kills_the_child_gets_one_line(isolated):
    with pytest.raises(SlideScoutError, match="The FAISS process stopped"):
        isolation._call_in_child(sys.exit)
