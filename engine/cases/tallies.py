"""Counting the bank's labels, and how often its model is right."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from engine.naming import folded
from engine.records.cases import BankCounts, BankSlide, SiteScore
from engine.records.slides import spellings


def bank_counts(slides: Sequence[BankSlide]) -> BankCounts:
    """How many labels are confirmed, how many only predicted, and how often the two differ."""
    predicted = [slide for slide in slides if slide.predicted_label]
    return BankCounts(
        slides=len(slides),
        confirmed=sum(bool(slide.label) for slide in slides),
        only_predicted=sum(not slide.label for slide in predicted) if predicted else None,
        disputed=sum(slide.disputed for slide in predicted) if predicted else None,
        by_query=sum(slide.by_query for slide in slides),
    )


def site_scores(slides: Sequence[BankSlide]) -> list[SiteScore]:
    """Each site's held-out predictions against its confirmed labels, the weakest site first."""
    by_site, sites = defaultdict(list), spellings(slide.site for slide in slides)
    for slide in slides:
        if slide.label and slide.held_out_label:
            by_site[sites.get(folded(slide.site))].append(slide)
    scores = (_score(site, own) for site, own in by_site.items())
    return sorted(scores, key=lambda score: (score.accuracy, score.site or ""))


def _score(site: str | None, slides: Sequence[BankSlide]) -> SiteScore:
    labels = spellings(slide.label for slide in slides)
    mistakes = Counter(
        (labels[folded(slide.label)], str(slide.held_out_label))
        for slide in slides
        if slide.disputed
    )
    return SiteScore(site, len(slides), tuple((*pair, n) for pair, n in mistakes.most_common()))
