"""The predictions that most need a pathologist's eye."""

from collections.abc import Container, Iterable

from engine.cases.ranking import Bank
from engine.naming import folded
from engine.records.cases import BankSlide, ReviewItem

Dispute = tuple[str, str, str]


def dispute_of(slide: BankSlide) -> Dispute:
    """What a reviewer rules on. If either label changes, the slide is in question again."""
    return slide.slide_id, folded(slide.label), folded(slide.fairest_label)


def review_queue(
    bank: Bank, slides: Iterable[BankSlide], upheld: Container[Dispute]
) -> list[ReviewItem]:
    """The slides whose prediction is unconfirmed or contradicted, the least confident first."""
    items = [
        ReviewItem(
            slide,
            slide.fairest_label,
            slide.held_out_confidence or slide.confidence or 0,
            None if slide.label else _runner_up(bank, slide),
            slide.disputed and dispute_of(slide) in upheld,
        )
        for slide in slides
        if slide.fairest_label and (slide.disputed or not slide.label)
    ]
    return sorted(items, key=lambda item: (item.confidence, item.slide.slide_id))


def _runner_up(bank: Bank, slide: BankSlide) -> str | None:
    """The likeliest other label that the slide's site allows."""
    chances = bank.probabilities[bank.rows[slide.slide_id]].tolist()
    named = zip(chances, bank.labels.classes if bank.labels else (), strict=True)
    others = [(chance, name) for chance, name in named if chance and name != slide.fairest_label]
    return max(others)[1] if others else None
