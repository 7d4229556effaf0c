"""Looking through the memory bank, and confirming, correcting and exporting its entries."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from engine.cases.banks import Banks, OpenBank
from engine.cases.reviewing import dispute_of, review_queue
from engine.cases.tallies import bank_counts, site_scores
from engine.errors import SlideScoutError
from engine.exchange.table_export import write_table
from engine.ingest.labels import with_labels
from engine.learning.labels import stated
from engine.naming import folded, is_missing
from engine.progress import OnProgress, ignore_progress
from engine.records.cases import (
    BankCounts,
    BankEntry,
    BankSlide,
    MapPoint,
    ReviewItem,
    Settled,
    SiteScore,
    doubt_fields,
)
from engine.records.slides import SlideRecord, labels_in, spellings
from engine.sets.roles import sets_for
from engine.store.folder import Store


class BankEntries:
    """The bank as its user sees it. To remove an entry, remove its slide from the archive."""

    def __init__(self, store: Store, banks: Banks) -> None:
        self._store, self._banks = store, banks
        self._listed: dict[str, tuple[OpenBank, list[BankSlide]]] = {}

    def refresh(self, on_progress: OnProgress = ignore_progress) -> tuple[str, ...]:
        """Bring the default bank up to date now, and not at the next search. Returns notes."""
        if not sets_for(self._store.catalog.snapshot(), "slide"):
            return ()
        try:
            self._banks.get(None, on_progress)
        except SlideScoutError as error:
            return (f"The memory bank could not be updated: {error}",)
        return ()

    def slides(self, embedding_set: str | None = None) -> list[BankSlide]:
        """Every slide of the bank, the newest first, for counting. To show one, take its entry."""
        opened = self._opened(embedding_set)
        return list(self._slides(opened)) if opened else []

    def counts(self, embedding_set: str | None = None) -> BankCounts:
        """How many slides are confirmed, only predicted, disputed, and added by a search."""
        return bank_counts(self.slides(embedding_set))

    def by_site(self, embedding_set: str | None = None) -> list[SiteScore]:
        """How the model does on patients whom it never saw, the weakest site first."""
        return site_scores(self.slides(embedding_set))

    def review(
        self,
        embedding_set: str | None = None,
        *,
        site: str | None = None,
        held_out: bool = False,
        upheld: bool = False,
    ) -> list[ReviewItem]:
        """Predictions that are unconfirmed or contradict a label, the least confident first.

        `held_out` keeps to patients whom the model never saw; `upheld` adds labels that were kept.
        """
        opened = self._banks.get(embedding_set)
        slides = (
            slide
            for slide in self._slides(opened)
            if (not site or folded(site) == folded(slide.site))
            and (slide.held_out_label or not held_out)
        )
        items = review_queue(opened.bank, slides, self._banks.tables.upheld(opened.target))
        return [item for item in items if upheld or not item.upheld]

    def settle(self, slide_id: str, label: str, *, embedding_set: str | None = None) -> Settled:
        """A reviewer's answer: `confirm` that label, and uphold it if the model disagrees."""
        before = self._store.catalog.snapshot().slide(slide_id)
        label = self.confirm(slide_id, label, embedding_set=embedding_set)
        opened = self._banks.holding([slide_id], embedding_set)
        after, target = opened.snapshot.slide(slide_id), opened.target
        if disputed := self._disputed(opened, slide_id):
            self._banks.tables.uphold(target, dispute_of(disputed), True)

        def restored(slide: SlideRecord) -> SlideRecord:
            if slide != after:
                raise SlideScoutError(f"{slide_id} has changed since. Edit its label instead.")
            return before

        def undo() -> None:
            self._store.catalog.edit({slide_id: restored})
            if disputed:
                self._banks.tables.uphold(target, dispute_of(disputed), False)

        return Settled(label, undo)

    def uphold(self, slide_id: str, keep: bool = True, *, embedding_set: str | None = None) -> None:
        """Record that the model is wrong and the confirmed label right, or take that back."""
        opened = self._banks.holding([slide_id], embedding_set)
        if (slide := self._disputed(opened, slide_id)) is None:
            raise SlideScoutError(
                f"The model disputes no confirmed label of {slide_id}, so there is none to keep. "
                "To correct a prediction, give the true label."
            )
        self._banks.tables.uphold(opened.target, dispute_of(slide), keep)

    def entries(
        self, embedding_set: str | None = None, *, unconfirmed: bool = False
    ) -> list[BankEntry]:
        """Every slide, or only the `unconfirmed`, with the doubts on its prediction."""
        opened = self._opened(embedding_set)
        if opened is None:
            return []
        slides = [one for one in self._slides(opened) if not (unconfirmed and one.label)]
        predictions = opened.bank.predictions([opened.bank.rows[one.slide_id] for one in slides])
        return [
            BankEntry(**vars(slide), **doubt_fields(prediction))
            for slide, prediction in zip(slides, predictions, strict=True)
        ]

    def map(self, embedding_set: str | None = None) -> list[MapPoint]:
        """The bank on a plane, where similar slides lie close together."""
        opened = self._banks.get(embedding_set)
        bank, points = opened.bank, []
        labels = [stated(slide, opened.target) for slide in bank.slides]
        unconfirmed = [row for row, label in enumerate(labels) if label is None]
        predictions = dict(zip(unconfirmed, bank.predictions(unconfirmed), strict=True))
        for row, (x, y) in enumerate(bank.layout.tolist()):
            slide, doubts = bank.slides[row], doubt_fields(predictions.get(row))
            said = labels[row], bank.predicted(row)[0]
            points.append(MapPoint(slide.slide_id, x, y, *said, slide.site, **doubts))
        return points

    def confirm(
        self, slide_id: str, label: str | None = None, *, embedding_set: str | None = None
    ) -> str:
        """Record the slide's true label: the one given, or else the predicted one. Returns it."""
        opened = self._banks.holding([slide_id], embedding_set)
        predicted, _ = opened.bank.predicted(opened.row(slide_id))
        if label is None:
            if predicted is None:
                raise SlideScoutError(
                    f"{slide_id} has no predicted label to confirm. Give a label."
                )
            confirmed = stated(opened.snapshot.slide(slide_id), opened.target)
            if confirmed and folded(confirmed) != folded(predicted):
                raise SlideScoutError(
                    f"{slide_id} is confirmed as {confirmed!r}, and a prediction does not replace "
                    "that. To correct it, give the label."
                )
            label = predicted
        label = "" if is_missing(label, opened.target) else _as_already_spelt(label, opened)
        labels = labels_in(opened.target, label)
        self._store.catalog.edit({slide_id: partial(with_labels, labels=labels)})
        return label

    def export(self, path: Path, *, vectors: bool = True, embedding_set: str | None = None) -> int:
        """Write each slide's labels, probabilities and vector to a table. Returns how many."""
        opened = self._banks.get(embedding_set)
        write_table(_export_rows(opened, vectors), path)
        return len(opened.members)

    def _opened(self, embedding_set: str | None) -> OpenBank | None:
        if embedding_set is None and not sets_for(self._store.catalog.snapshot(), "slide"):
            return None
        return self._banks.get(embedding_set)

    def _disputed(self, opened: OpenBank, slide_id: str) -> BankSlide | None:
        own = (slide for slide in self._slides(opened) if slide.slide_id == slide_id)
        return next((slide for slide in own if slide.disputed), None)

    def _slides(self, opened: OpenBank) -> list[BankSlide]:
        """Listed once for each state of the archive, since a page asks at every click."""
        listed = self._listed.get(opened.embedding_set.name)
        if listed is None or listed[0] is not opened:
            listed = self._listed[opened.embedding_set.name] = opened, self._list(opened)
        return listed[1]

    def _list(self, opened: OpenBank) -> list[BankSlide]:
        arrivals, held_out = self._banks.tables.arrivals(), _held_out(opened)
        slides = [
            BankSlide(
                slide.slide_id,
                stated(slide, opened.target),
                *opened.bank.predicted(row),
                slide.patient,
                slide.site,
                arrival.joined,
                arrival.by_query,
                *held_out[row],
            )
            for row, slide in enumerate(opened.bank.slides)
            if (arrival := arrivals.get(slide.slide_id))
        ]
        return sorted(slides, key=lambda slide: slide.joined_at, reverse=True)


def _held_out(opened: OpenBank) -> list[tuple[str | None, float | None]]:
    """Each slide's label and confidence from a model that never saw its patient, if any did not."""
    bank, model = opened.bank, opened.summary
    if model is None:
        return [(None, None)] * len(bank.slides)
    shaped = model.trained_on | model.validated_on
    seen = {slide.patient_key for slide in bank.slides if slide.slide_id in shaped}
    return [
        model.out_of_fold.get(slide.slide_id, (None, None))
        if slide.patient_key in seen
        else bank.predicted(row)
        for row, slide in enumerate(bank.slides)
    ]


def _as_already_spelt(label: str, opened: OpenBank) -> str:
    """A typed label as the model or the other slides have it."""
    known = spellings(slide.value(opened.target) for slide in opened.bank.slides)
    known |= spellings(opened.bank.labels.classes if opened.bank.labels else ())
    return known.get(folded(label), label.strip())


def _export_rows(opened: OpenBank, vectors: bool) -> Iterator[dict[str, Any]]:
    bank, held_out = opened.bank, _held_out(opened)
    headers = [f"probability_{name}" for name in bank.labels.classes] if bank.labels else []
    predictions = bank.predictions(range(len(bank.slides)))
    for row, slide in enumerate(bank.slides):
        predicted_label, confidence = bank.predicted(row)
        yield {
            "slide_id": slide.slide_id,
            "patient": slide.patient,
            "site": slide.site,
            "hospital": slide.hospital,
            "split": slide.value("split"),
            "label": stated(slide, opened.target),
            "predicted_label": predicted_label,
            "confidence": confidence,
            **doubt_fields(predictions[row]),
            "trained_on": bool(opened.summary and slide.slide_id in opened.summary.trained_on),
            "held_out_label": held_out[row][0],
            "held_out_confidence": held_out[row][1],
            **dict(zip(headers, bank.probabilities[row].tolist(), strict=True)),
            "content_id": slide.content_id,
            **({"vector": bank.descriptions.pooled[row]} if vectors else {}),
        }
