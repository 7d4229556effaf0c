"""Runs a command and kills it outright at its Nth step of storing: `dying N COMMAND...`."""

import os
import shutil
import sys
from contextlib import contextmanager
from importlib import import_module

from engine.cli import main
from engine.store.database import Database

KILLED = 97
steps_left = 0


def step():
    global steps_left
    steps_left -= 1
    if steps_left == 0:
        os._exit(KILLED)


def stepping(function):
    def stepped(*args, **kwargs):
        step()
        return function(*args, **kwargs)

    return stepped


def stepping_transaction(write):
    @contextmanager
    def stepped(self, **options):
        with write(self, **options) as connection:
            yield connection
            step()  # Everything is written, and nothing committed.
        step()

    return stepped


if __name__ == "__main__":
    steps_left = int(sys.argv[1])
    os.fsync, os.rename, os.replace = map(stepping, (os.fsync, os.rename, os.replace))
    shutil.rmtree = stepping(shutil.rmtree)
    Database.write = stepping_transaction(Database.write)
    if sys.argv[2] == "train":  # As the fixture `brief_training` does.
        import_module("engine.learning.fitting")._MOST_EPOCHS = 1
    sys.exit(main(sys.argv[2:]))
