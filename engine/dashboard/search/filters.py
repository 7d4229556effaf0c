"""The options of a region search."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import streamlit as st

from engine.archive import Archive
from engine.conditions import in_words
from engine.dashboard import parts
from engine.dashboard.choices import column_values, distinct, other_columns
from engine.dashboard.scales import scale_field
from engine.figures import captions
from engine.limits import MAX_HITS
from engine.records.regions import RegionOptions, SlideFilter
from engine.records.slides import NAMED_COLUMNS, SlideInfo

_ALWAYS_OFFERED = ("label", "site")
_SHARES = [f"{sign}{share}%" for sign in "><" for share in (1, 5, 10, 25, 50)]


def option_fields(
    archive: Archive, start: RegionOptions, *, picture: bool, key: str, concept: bool = False
) -> Callable[[], RegionOptions]:
    """The filters as `start` has them, and the scale if the query is a `picture`.

    A `concept` has its own order and set. Call the result for the options.
    It raises if the scale is not understood.
    """
    slides = [slide for slide in archive.slides() if slide.width]
    columns = (*NAMED_COLUMNS, *other_columns(slides))
    values = {column: column_values(slides, column) for column in columns}
    shares = [name for name in archive.concepts.results.columns() if name.endswith("_share")]
    only = _filter_fields(slides, dict.fromkeys(shares, _SHARES) | values, start.only, key)
    with st.container(horizontal=True):
        teachable = [name for name in values if len(values[name]) > 1 and name != "patient"]
        by = (
            None
            if concept
            else _one_of(
                "Similar with respect to",
                teachable,
                start.by,
                "Looks alone",
                f"{key}-by",
                help="Guess the query's label from its looks, and put slides that have it first. "
                "Such hits are no independent evidence of its diagnosis",
            )
        )
        per_patient = st.number_input(
            "Hits for a patient, at most",
            1,
            MAX_HITS,
            start.per_patient,
            placeholder="Any number",
            key=f"{key}-per-patient",
            help="A limit makes room for more patients",
        )
    scale = None
    if picture:
        scale = scale_field(
            "Scale of the picture",
            start.mpp,
            placeholder="Unknown: it is worked out",
            help="Never needed, but it helps to find similar tissue at the right magnification",
            picture=True,
        )
        # Here too, since the open filters cover the page's own message.
        with parts.showing_errors():
            scale()
    sets, embedding_set = [known.name for known in archive.sets.able("similar")], None
    if len(sets) > 1 and not concept:
        embedding_set = _one_of(
            "Set",
            sets,
            start.embedding_set,
            "The one in use",
            f"{key}-set",
            str,
            "Which encoder's features find similar tissue. See Sets, on the Archive page",
        )
    chosen = replace(start, only=only, by=by, per_patient=per_patient, embedding_set=embedding_set)
    return lambda: replace(chosen, mpp=scale() if scale else None)


def described(options: RegionOptions) -> str:
    """The options that narrow or order a search, in words; empty if none does."""
    only = options.only
    return captions.joined(
        *(f"{spoken(column)} {in_words(values)}" for column, values in only.wanted),
        only.in_slide and f"only {only.in_slide}",
        f"without {', '.join(only.left_out)}" if only.left_out else None,
        options.by and f"by {spoken(options.by)}",
        f"at most {options.per_patient} for a patient" if options.per_patient else None,
        f"at {options.mpp:g} µm per pixel" if options.mpp else None,
        options.embedding_set,
    )


def spoken(column: str) -> str:
    """What pages call a label column."""
    return "diagnosis" if column == "label" else column.replace("_", " ")


def _filter_fields(
    slides: Sequence[SlideInfo], values: dict[str, list[str]], start: SlideFilter, key: str
) -> SlideFilter:
    wanted = dict(start.wanted)

    def among(column: str) -> tuple[str, tuple[str, ...]]:
        label = f"Only this {parts.literal(spoken(column))}"
        offered, first = values.get(column, []), wanted.get(column, ())
        return column, _some_of(label, offered, first, "Any", f"{key}-only-{column}")

    where = [among(name) for name in _ALWAYS_OFFERED if values[name] or name in wanted]
    others = [name for name in values if values[name] and name not in _ALWAYS_OFFERED]
    in_use = [name for name in wanted if name not in _ALWAYS_OFFERED]
    if others or in_use:
        label = "Filter on another column"
        where += map(among, _some_of(label, others, in_use, "None", f"{key}-columns", spoken))
    patients = distinct(slide.patient_or_id for slide in slides)
    out = _some_of("Leave out these patients", patients, start.left_out, "No one", f"{key}-out")
    return SlideFilter(
        exclude_patient=out or None,
        in_slide=start.in_slide,
        where=tuple((column, chosen) for column, chosen in where if chosen),
    )


def _some_of(
    label: str,
    offered: Sequence[str],
    first: Sequence[str],
    placeholder: str,
    key: str,
    worded: Callable[[str], str] = str,
) -> tuple[str, ...]:
    # What was asked for stays on show, even if no slide has it any more.
    choices = list(dict.fromkeys([*offered, *first]))
    return tuple(st.multiselect(label, choices, first, worded, key, placeholder=placeholder))


def _one_of(
    label: str,
    offered: Sequence[str],
    first: str | None,
    placeholder: str,
    key: str,
    worded: Callable[[str], str] = spoken,
    help: str | None = None,
) -> str | None:
    choices = list(dict.fromkeys([None, *offered, first]))
    return st.selectbox(
        label,
        choices,
        choices.index(first),
        lambda name: worded(name) if name else placeholder,
        key,
        help,
        placeholder=placeholder,
    )
