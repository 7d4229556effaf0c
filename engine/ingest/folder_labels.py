"""The names of the folders that slides lie in, as a label table."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.headers import column_name
from engine.exchange.tables import Grid, LabelTable, label_table
from engine.records.tables import COLUMN_ROLES
from engine.slides.dicom import is_dicom
from engine.slides.discovery import slide_stem
from engine.wording import tally


def folder_table(files: Sequence[Path], given: Sequence[Path], pattern: str) -> LabelTable | None:
    """`pattern` names the column for each folder, down to a slide's own: `label/patient`.

    A `-` passes a folder over. `given` are the paths under which the files were found.
    """
    columns = [column_name(part) for part in pattern.strip("/").split("/")]
    named = [column for column in columns if column]
    if not named or len(set(named)) < len(named) or {"slide", "content_id"} & set(named):
        raise SlideScoutError(
            f"{pattern!r} does not say what the folders are. Give label, or a column for each "
            "folder down to the slide's own, such as label/patient."
        )
    chains = {file: _folders(file)[: len(columns)][::-1] for file in files}
    tops = {chain[0] for chain in chains.values()}
    # A folder of classes is not a class, and nor is a folder that has strayed into one.
    above = {parent for top in tops for parent in top.parents}
    roots = {folder for path in given for folder in (path, *path.parents)} & above
    classes = tops - roots
    rows = {
        str(file): [str(file), *(folder.name for folder in chain)]
        for file, chain in chains.items()
        if len(chain) == len(columns)
        and chain[0] in classes
        and classes.isdisjoint(chain[0].parents)
    }
    if not rows:
        return None
    notes = []
    for at, column in enumerate(columns, start=1):
        counts = Counter(row[at] for row in rows.values() if column)
        notes += tally(
            [f"{name} ({n:,})" for name, n in counts.items()], f"Folders as the {column}"
        )
    strays = [file.name for file in files if str(file) not in rows]
    notes += tally(strays, "Slides that lie higher or deeper than the rest, and are not labelled")

    chosen = {"slide": "slide"} | {role: role if role in named else "" for role in COLUMN_ROLES[1:]}
    return label_table(Grid(given[0], ("slide", *columns), rows, tuple(notes)), chosen)


def _folders(file: Path) -> Sequence[Path]:
    """From the nearest up. The folder of a DICOM series is the slide itself."""
    is_series = is_dicom(file) and slide_stem(file) == file.parent.name
    return file.parents[1:] if is_series else file.parents
