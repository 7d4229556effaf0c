"""Concepts and their figures in a pathologist's words."""

from engine.dashboard import wording
from engine.figures import captions
from engine.records.concepts import Concept, Measurement

UNFAMILIAR = "Unfamiliar"


def colour_of(concept: Concept) -> str:
    """Its colour, for CSS."""
    return "#{:02x}{:02x}{:02x}".format(*concept.colour)


def example_counts(concept: Concept) -> str:
    """How much it was taught."""
    like, unlike = concept.count("like"), concept.count("unlike")
    return f"{wording.count(like, 'example')}, {wording.count(unlike, 'counter-example')}"


def percent(share: float) -> str:
    """A share, with a trace never rounded to nothing."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def amount(one: Measurement) -> str:
    """The area and the foci."""
    foci = f"{one.foci:,} {'focus' if one.foci == 1 else 'foci'}"
    return captions.joined("scale unknown" if one.area_mm2 is None else area(one.area_mm2), foci)


def area(mm2: float) -> str:
    """To about three figures."""
    if 0 < mm2 < 0.001:
        return "under 0.001 mm²"
    return f"{mm2:,.0f} mm²" if mm2 >= 100 else f"{mm2:.3g} mm²"
