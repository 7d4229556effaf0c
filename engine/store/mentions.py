"""Which slides a stored search names, so that it is deleted with any of them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from engine.naming import folded, holds_word

_NAMING_FIELDS = ("title", "exclude_patient", "in_slide", "patient")


def mentioned_slides(content: str, slides: Iterable[tuple[str, str | None]]) -> set[str]:
    """Of (slide id, patient) pairs, the ids of those that a search's JSON names in its text."""
    names: list[str] = []
    notes: list[str] = []

    def gather(fields: dict[str, Any]) -> None:
        for value in filter(None, map(fields.get, _NAMING_FIELDS)):
            names.extend([value] if isinstance(value, str) else value)
        names.extend(dict(fields.get("where", ())).get("patient", ()))
        names.append(Path(fields.get("query", "")).name)
        notes.extend(fields.get("notes", ()))

    json.loads(content, object_hook=gather)
    # Notes name no patient but the filter's, and their counts would pass for patients' numbers.
    named, said = ("\n".join(map(folded, texts)) for texts in (names, names + notes))
    return {
        slide_id
        for slide_id, patient in slides
        if holds_word(said, folded(slide_id)) or holds_word(named, folded(patient))
    }
