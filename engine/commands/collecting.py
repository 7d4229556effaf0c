"""The `collection` commands: keep chosen hits under a name, and take exactly those out."""

import argparse

from engine.commands.common import REGION, Commands, Handler, add_command, open_archive
from engine.commands.exporting import add_export_flags, check_exports, export
from engine.commands.output import SUCCESS, emit, emit_table, table_text

_HELD = "a hit's id, as `collection show` lists it"


def register(commands: Commands) -> None:
    """Add `collection` and its own commands."""
    actions = add_command(commands, "collection", collection).add_subparsers(
        title="actions (default: list)", metavar="ACTION"
    )

    def action(name: str, handler: Handler) -> argparse.ArgumentParser:
        parser = add_command(actions, name, handler, nested=True)
        parser.add_argument("name", metavar="NAME", help="the collection's name")
        return parser

    add_command(actions, "list", list_collections, nested=True)
    parser = action("add", add)
    parser.add_argument("regions", nargs="+", metavar="REGION", help=REGION)
    parser.add_argument("--note", metavar="TEXT", help="a note on each, in place of any it has")
    parser = add_command(actions, "show", show, nested=True)
    parser.add_argument("names", nargs="+", metavar="NAME", help="the collections' names")
    add_export_flags(parser)
    parser = action("move", move)
    parser.add_argument("region", metavar="REGION", help=_HELD)
    parser.add_argument("rank", type=int, metavar="N", help="its new place, counted from 1")
    action("drop", drop).add_argument("regions", nargs="+", metavar="REGION", help=_HELD)
    action("rename", rename).add_argument("new_name", metavar="NEW", help="its new name")
    action("remove", remove)


def collection(args: argparse.Namespace) -> int:
    """Keep chosen hits under a name, with notes, and export them."""
    return int(getattr(args, "nested_handler", list_collections)(args))


def list_collections(args: argparse.Namespace) -> int:
    """List the collections."""
    sizes = list(open_archive(args).collections.sizes().items())
    lines = ({"collection": name, "size": size} for name, size in sizes)
    return emit_table(args, lines, ("collection", "hits"), sizes)


def add(args: argparse.Namespace) -> int:
    """Add regions to a collection, which is made if it is new."""
    held = open_archive(args).collections.add(args.name, args.regions, args.note)
    return _tell(args, held.name, len(held.hits))


def show(args: argparse.Namespace) -> int:
    """List or export the hits of collections."""
    archive = open_archive(args)
    check_exports(archive, args)
    lists = list(map(archive.collections.get, args.names))
    for held in lists:
        hits = archive.exports.json_hits(held)
        rows = [
            (rank, hit["label"], hit["id"], " ".join(hit["note"].split()))
            for rank, hit in enumerate(hits, 1)
        ]
        text = f"{held.name}\n{table_text(('', 'label', 'id', 'note'), rows)}"
        emit(args, {"collection": held.name, "hits": hits}, text)
    return export(archive, args, lists)


def move(args: argparse.Namespace) -> int:
    """Give a hit another place in its collection."""
    collections = open_archive(args).collections
    collections.move(args.name, args.region, args.rank)
    held = collections.get(args.name)
    return _tell(args, held.name, len(held.hits))


def drop(args: argparse.Namespace) -> int:
    """Take hits out of a collection, which goes with its last hit."""
    collections = open_archive(args).collections
    name = collections.get(args.name).name
    collections.drop(name, args.regions)
    return _tell(args, name, collections.sizes().get(name, 0))


def rename(args: argparse.Namespace) -> int:
    """Give a collection another name."""
    held = open_archive(args).collections.rename(args.name, args.new_name)
    return _tell(args, held.name, len(held.hits))


def remove(args: argparse.Namespace) -> int:
    """Delete a collection and its notes."""
    open_archive(args).collections.remove(args.name)
    return _tell(args, args.name, 0)


def _tell(args: argparse.Namespace, name: str, size: int) -> int:
    text = f"{name} holds {size:,} hit{'s' * (size != 1)}." if size else f"Removed {name}."
    emit(args, {"collection": name, "size": size}, text)
    return SUCCESS
