"""Starting Python again, for work that needs a process of its own."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

_START = (
    "import json, runpy, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def start_module(module: str, *arguments: str, **options: Any) -> "subprocess.Popen[Any]":
    """Run a module in a Python that finds every other where this one does. `options` are Popen's.

    `multiprocessing` is avoided because its children import the user's script again.
    """
    folders = [str(Path(__file__).parents[1]), *filter(None, sys.path)]
    # Not through PYTHONPATH, which cannot hold a folder with its separator in the name.
    search_path = json.dumps([str(Path(folder).resolve()) for folder in folders])
    command = [sys.executable, "-P", "-c", _START, search_path, module, *arguments]
    return subprocess.Popen(command, **options)
