"""The job that encodes an archive with another encoder, and sets it against the present one."""

from pathlib import Path

from engine.archive import Archive
from engine.errors import SlideScoutError
from engine.progress import OnProgress, ignore_progress, portion
from engine.records.experiments import TissueSettings
from engine.records.jobs import Outcome

_ENCODING_SHARE = 0.9


def try_encoder(folder: Path, encoder: str, on_progress: OnProgress = ignore_progress) -> Outcome:
    """Encode what the encoder's set lacks, and compare. An archive may lack the labels for that."""
    archive = Archive.open(folder, create=False)
    name = archive.sets.add(encoder, portion(on_progress, 0, _ENCODING_SHARE))
    settings = TissueSettings(embedding_sets=(archive.sets.able("similar")[0].name, name))
    try:
        archive.experiments.tissue(settings, portion(on_progress, _ENCODING_SHARE, 1))
    except SlideScoutError as error:
        return Outcome(f"The slides are encoded, but the sets cannot be compared. {error}")
    return Outcome("The comparison is on the Archive page, under Sets.")
