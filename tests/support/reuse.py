"""Doing once what many tests would each do to the same end."""

import hashlib
import os
import shutil
import threading
from collections import OrderedDict

from filelock import FileLock

_MOST_BYTES = 400 * 2**20


def built_once(tmp_path_factory, name, build):
    """A folder that `build` has filled, once for all the processes of a run. Do not change it."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / f"once-{name}"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            folder.with_suffix(".done").touch()
    return folder


def remembering(run):
    """A runtime's `run`, which does not put the same pixels through the same network twice."""
    outputs, turn = OrderedDict(), threading.Lock()

    def remembered(runtime, images, *, alone):
        key = runtime, images.shape, images.dtype, hashlib.sha256(images.tobytes()).digest()
        with turn:
            output = outputs.get(key)
        if output is None:
            output = run(runtime, images, alone=alone)
        with turn:
            outputs[key] = output
            outputs.move_to_end(key)
            while sum(kept.nbytes for kept in outputs.values()) > _MOST_BYTES:
                outputs.popitem(last=False)
        return output.copy()

    return remembered
