"""Features that the archive's own labels have shaped, on which held-out figures may flatter."""

import re
import uuid
from pathlib import Path

from engine.records.sets import EmbeddingSet

_TUNED_WEIGHTS = re.compile(r"encoders[/\\][0-9a-f]{32}\.safetensors$")


def tuned_weights_path(archive_folder: Path) -> Path:
    """A new place for a fine-tuned encoder's weights, by which its sets are known later."""
    return archive_folder / "encoders" / f"{uuid.uuid4().hex}.safetensors"


def leakage_notes(features: EmbeddingSet) -> list[str]:
    """A warning for each way in which labels went into those features."""
    causes = {
        "The encoder was fine-tuned on": _TUNED_WEIGHTS.search(features.weights or ""),
        "CLAM, which chose the patches, learnt from": features.selector,
    }
    return [
        f"{cause} the archive's labels, so figures on {features.name} may flatter. They are fair "
        "only for slides that were in `test`, or not yet labelled, at that time."
        for cause, applies in causes.items()
        if applies
    ]
