"""What each experiment can be asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

QUERY_KINDS = ("rotated", "altered", "small", "high-power", "photo")
REGION_METHODS_COMPARED = ("dense", "urica", "sift", "adjacent", "sample", "slide")
WHOLE = "whole"
QUERY_CHOICES = (*QUERY_KINDS, WHOLE)

MOST_QUERIES = 100_000
MOST_SAMPLES = 100_000
MOST_SLIDES = 1000

PAPER_SPLIT, LEAVE_ONE_OUT = PROTOCOLS = ("split", "leave-one-out")
SLIDE_METHODS = (
    *("mean", "yottixel", "sish", "retccl", "hshr", "urica"),
    *("clear", "clear-sr", "clear-ci-oracle", "auto"),
)


@dataclass(frozen=True)
class RegionSettings:
    """With no `methods`, every one that the archive allows; with no `queries`, the paper's.

    A `quick` run leaves out of those the baselines that must first read all of every slide.
    """

    methods: Sequence[str] = ()
    queries: str | None = None
    count: int = 60
    trisections: bool = True
    seed: int = 0
    quick: bool = False


def compares_sets(methods: Sequence[str]) -> bool:
    """Whether the methods are several sets, and nothing else."""
    return len(methods) > 1 and not set(methods) & set(REGION_METHODS_COMPARED)


CHANCE, PLAIN, LOOKS, BY_LABEL, UNMARKED, MARKED = TISSUE_METHODS = (
    *("chance", "whole-image", "looks"),
    *("by-label", "next-unmarked", "next-marked"),
)
TISSUE_SIDES = (16, 10_000)


@dataclass(frozen=True)
class TissueSettings:
    """Classes are those of the `target` column, or of a folder of `annotations`.

    Several `embedding_sets` are compared by looks alone. With no `side`, in µm, small images are
    asked whole. `patients` limits whom the queries come from, and not the hits.
    """

    target: str = "label"
    annotations: str | None = None
    embedding_sets: Sequence[str] = ()
    methods: Sequence[str] = ()
    count: int = 100
    side: float | None = None
    patients: Sequence[str] = ()
    seed: int = 0


@dataclass(frozen=True)
class SlideSettings:
    """By default, every method that the archive allows, on its own split if it has one.

    A `quick` run samples the queries of a large archive, and trains one attention network for each
    model, in place of the usual ensemble.
    """

    methods: Sequence[str] = ()
    protocol: str | None = None
    same_site: bool = True
    other_hospitals: bool = False
    target: str = "label"
    embedding_set: str | None = None
    seed: int = 0
    quick: bool = False


@dataclass(frozen=True)
class AlphaSettings:
    """`samples` quadruples at each of `scales`, in µm/px. The encoder defaults to the archive's."""

    encoder: str | None = None
    weights: str | None = None
    scales: Sequence[float] = (0.5, 1.0, 2.0, 4.0)
    samples: int = 100
    seed: int = 0


@dataclass(frozen=True)
class SweepSettings:
    """Each of `strides` is tried on that many `slides`, with the same `count` queries."""

    strides: Sequence[int]
    slides: int = 8
    count: int = 16
    seed: int = 0


def stride_name(stride: int) -> str:
    """What a stride is called in a result table."""
    return f"stride {stride}"


@dataclass(frozen=True)
class StudySettings:
    """`cases_a_site` queries from each site, searched in the default region set or another."""

    title: str = "Reader study"
    cases_a_site: int = 5
    other_patients: bool = True
    embedding_set: str | None = None
    seed: int = 0
