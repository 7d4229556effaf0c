"""`concept find`: a concept's best regions, answered and exported as a search's are."""

import argparse

from engine.commands.common import Commands, add_command, open_archive
from engine.commands.exporting import add_export_flags
from engine.commands.finding import add_filter_flags, answer_and_export, filters_of


def register(actions: Commands) -> None:
    """Add `find` to the actions of `concept`."""
    parser = add_command(actions, "find", find, nested=True)
    parser.add_argument("name", metavar="NAME", help="the concept's name")
    add_filter_flags(parser)
    add_export_flags(parser)


def find(args: argparse.Namespace) -> int:
    """Find a concept's best regions. Those under its threshold are weak."""
    filters, archive = filters_of(args), open_archive(args)
    name = archive.concepts.get(args.name).name
    return answer_and_export(
        archive, args, [(name, lambda _: archive.concepts.find(name, **filters))]
    )
