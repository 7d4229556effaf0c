"""Starting Python again, for work that needs a process of its own."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def start_python(arguments: Sequence[str], **options: Any) -> "subprocess.Popen[Any]":
    """Run this Python so that it finds every module where this process does. `options` are Popen's.

    `multiprocessing` is avoided because its children import the user's script again.
    """
    folders = [str(Path(__file__).parents[1]), *filter(None, sys.path)]
    search_path = os.pathsep.join(str(Path(folder).resolve()) for folder in folders)
    environment = {**os.environ, "PYTHONPATH": search_path, "PYTHONIOENCODING": "utf-8"}
    # -P: a folder named "engine" where the user happens to stand must not be imported.
    return subprocess.Popen([sys.executable, "-P", *arguments], env=environment, **options)
