"""Looking through the memory bank, and confirming, correcting and exporting its entries."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from engine.cases.mapping import flat_map
from engine.cases.results import BankEntry, MapPoint
from engine.errors import SlideScoutError
from engine.exchange.table_export import write_table
from engine.ingest.labels import with_labels
from engine.naming import folded
from engine.progress import OnProgress, ignore_progress
from engine.records import labels_in
from engine.services.slide_search.banks import Banks, OpenBank
from engine.services.slide_search.sets import slide_sets
from engine.store.folder import Store


class BankEntries:
    """The bank as its user sees it. To remove an entry, remove its slide from the archive."""

    def __init__(self, store: Store, banks: Banks) -> None:
        self._store, self._banks = store, banks

    def refresh(self, on_progress: OnProgress = ignore_progress) -> tuple[str, ...]:
        """Bring the default bank up to date now, and not at the next search. Returns notes."""
        if not slide_sets(self._store.catalog.snapshot()):
            return ()
        try:
            self._banks.get(None, on_progress)
        except SlideScoutError as error:
            return (f"The memory bank could not be updated: {error}",)
        return ()

    def entries(self, embedding_set: str | None = None) -> list[BankEntry]:
        """Every slide of the bank, the newest first."""
        if embedding_set is None and not slide_sets(self._store.catalog.snapshot()):
            return []
        opened = self._banks.get(embedding_set)
        arrivals = self._banks.tables.arrivals()
        entries = [
            BankEntry(
                slide.slide_id,
                slide.value(opened.target),
                *opened.bank.predicted(row),
                slide.patient,
                slide.site,
                arrival.joined,
                arrival.by_query,
            )
            for row, slide in enumerate(opened.bank.slides)
            if (arrival := arrivals.get(slide.slide_id))
        ]
        return sorted(entries, key=lambda entry: entry.joined_at, reverse=True)

    def map(self, embedding_set: str | None = None) -> list[MapPoint]:
        """The bank on a plane, where similar slides lie close together."""
        opened = self._banks.get(embedding_set)
        bank, points = opened.bank, []
        for row, (x, y) in enumerate(flat_map(bank.appearance).tolist()):
            slide = bank.slides[row]
            labels = slide.value(opened.target), bank.predicted(row)[0]
            points.append(MapPoint(slide.slide_id, x, y, *labels, slide.site))
        return points

    def confirm(
        self, slide_id: str, label: str | None = None, *, embedding_set: str | None = None
    ) -> str:
        """Record the slide's true label: the one given, or else the predicted one. Returns it."""
        opened = self._banks.holding([slide_id], embedding_set)
        prediction = opened.bank.prediction(opened.row(slide_id))
        if label is None:
            if prediction is None:
                raise SlideScoutError(
                    f"{slide_id} has no predicted label to confirm. Give a label."
                )
            confirmed = opened.snapshot.slide(slide_id).value(opened.target)
            if confirmed not in (None, prediction.label):
                raise SlideScoutError(
                    f"{slide_id} is confirmed as {confirmed!r}, and a prediction does not replace "
                    "that. To correct it, give the label."
                )
            label = prediction.label
        label = _as_already_spelt(label.strip(), opened)
        labels = labels_in(opened.target, label)
        self._store.catalog.edit({slide_id: partial(with_labels, labels=labels)})
        return label

    def export(self, path: Path, *, vectors: bool = True, embedding_set: str | None = None) -> int:
        """Write each slide's labels, probabilities and vector to a table. Returns how many."""
        opened = self._banks.get(embedding_set)
        write_table(_export_rows(opened, vectors), path)
        return len(opened.members)


def _as_already_spelt(label: str, opened: OpenBank) -> str:
    """A typed label as the model or another slide has it, so that case makes no new class."""
    known = [*(opened.bank.labels.classes if opened.bank.labels else ())]
    known += [slide.value(opened.target) or "" for slide in opened.bank.slides]
    alike = [name for name in known if folded(name) == folded(label)]
    return alike[0] if alike and label not in alike else label


def _export_rows(opened: OpenBank, vectors: bool) -> Iterator[dict[str, Any]]:
    bank = opened.bank
    headers = [f"probability_{name}" for name in bank.labels.classes] if bank.labels else []
    for row, slide in enumerate(bank.slides):
        predicted_label, confidence = bank.predicted(row)
        yield {
            "slide_id": slide.slide_id,
            "patient": slide.patient,
            "site": slide.site,
            "hospital": slide.hospital,
            "split": slide.value("split"),
            "label": slide.value(opened.target),
            "predicted_label": predicted_label,
            "confidence": confidence,
            "trained_on": bool(opened.summary and slide.slide_id in opened.summary.trained_on),
            **dict(zip(headers, bank.probabilities[row].tolist(), strict=True)),
            **({"vector": bank.descriptions.pooled[row]} if vectors else {}),
        }
