"""Hits as HTML that needs no other file: a hand-out to print, and a notebook's gallery."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from engine import __version__
from engine.exports.captioning import Captioned, Captioner
from engine.exports.settings import settings_of
from engine.figures.captions import scale_bar
from engine.figures.drawing import data_url, encoded
from engine.records.lists import HitList
from engine.records.regions import all_weak
from engine.store.folder import Store

_PRINTED_SIDE = 720
_GALLERY_SIDE = 320
_GALLERY_HITS = 24


@dataclass(frozen=True)
class _Section:
    heading: str
    shown: Sequence[Captioned]
    settings: Sequence[tuple[str, str]]
    nothing_alike: bool


def handout(
    store: Store, lists: Sequence[HitList], *, title: str | None, quiz: bool, identify: bool
) -> str:
    """A whole page. A `quiz` hides each answer until it is clicked, and prints them last."""
    captioner = Captioner(store, _PRINTED_SIDE, identify)
    sections = []
    for number, found in enumerate(lists, 1):
        query = captioner.of_query(found)
        settings = settings_of(found, captioner)
        if found.kind != "search":
            name = captioner.showable(found.name)
            settings.insert(0, (found.kind.capitalize(), name))
            heading = f"Part {number}" if quiz else name
        else:
            heading = found.name if identify and not quiz else f"Query {number}"
        shown = [*([query] if query else []), *captioner.of_hits(found)]
        weak = found.kind == "search" and all_weak(found.hits)
        sections.append(_Section(heading, shown, settings, weak))
    if not title:
        named = len(lists) == 1 and lists[0].kind != "search"
        title = "What is the diagnosis?" if quiz else "Tissue found in the archive"
        title = sections[0].heading if named and not quiz else title
    return (
        _templates()
        .get_template("handout.html")
        .render(
            title=captioner.showable(title),
            sections=sections,
            quiz=quiz,
            identify=identify,
            made=f"SlideScout {__version__}, {date.today():%d %B %Y}",
        )
    )


def gallery(store: Store, found: HitList) -> str:
    """The first hits, as part of a page."""
    captioner = Captioner(store, _GALLERY_SIDE, identify=True)
    query = captioner.of_query(found)
    shown = captioner.of_hits(replace(found, hits=found.hits[:_GALLERY_HITS]))
    return (
        _templates()
        .get_template("gallery.html")
        .render(shown=[query, *shown] if query else shown, more=len(found.hits) - len(shown))
    )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "scale_bar": scale_bar}
    return environment


def _embedded(picture: Image.Image) -> str:
    return data_url(encoded(picture, "JPEG"), "jpeg")
