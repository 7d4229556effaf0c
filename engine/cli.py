"""The command line: `slidescout`, `python -m engine` and `python run.py` all arrive here."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from engine import __version__
from engine.commands import (
    app,
    audit,
    bank,
    collecting,
    concepts,
    contents,
    doctor,
    evaluation,
    runs,
    search,
    similar,
    training,
)
from engine.commands.output import FAILED, SUCCESS, warn
from engine.errors import SlideScoutError

_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = argparse.ArgumentParser(
        prog="slidescout",
        allow_abbrev=False,
        description="Image search for pathology archives. For research and teaching only.",
        epilog="`slidescout COMMAND --help` lists a command's flags. With no command, the "
        "dashboard opens.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    first = app, contents, search, concepts, collecting, audit
    for subject in (*first, training, similar, bank, evaluation, runs, doctor):
        subject.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. With no arguments, serve the dashboard."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A slide's name must not crash a console that cannot show it.
            stream.reconfigure(errors="backslashreplace")
    given = sys.argv[1:] if arguments is None else arguments
    args = build_parser().parse_args(given or ["serve"])
    try:
        return int(args.handler(args))
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return SUCCESS
    except (SlideScoutError, OSError) as error:
        warn(f"error: {error}")
        return FAILED
    except ImportError as error:
        warn(f"error: the installation is incomplete ({error}). Delete .venv, or install again.")
        return FAILED
    except KeyboardInterrupt:
        warn("Stopped. Finished work is kept; run the command again to go on.")
        return _INTERRUPTED
