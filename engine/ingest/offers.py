"""What it would take to describe an archive's slides with another encoder."""

from engine.encoders.offers import OFFERED, cpu_seconds
from engine.encoders.table import ENCODERS, HubFile
from engine.records.sets import EmbeddingSet, EncoderOffer
from engine.sets.kinds import kind_of
from engine.sets.roles import sets_for
from engine.sets.settings import region_set
from engine.store.snapshot import Snapshot

_PATCH_SIDE = 224
_ALTERED_CROPS = 4
"""Of each slide, at the least, for a set that learns what to ignore."""


def encoder_offers(snapshot: Snapshot) -> list[EncoderOffer]:
    """An offer for each encoder but the one that finds similar tissue, if that reads pixels."""
    present = next(iter(sets_for(snapshot, "similar")), None)
    if present is None or not kind_of(present).from_pixels:
        return []
    offers = []
    for name, offer in OFFERED.items():
        if name == present.encoder:
            continue
        spec, chosen = ENCODERS[name], set_like(snapshot, present, name)
        held = snapshot.members.get(chosen.name, {})
        due = [m.count for m in snapshot.members[present.name].values() if m.slide_id not in held]
        page = spec.source.page if isinstance(spec.source, HubFile) and spec.source.gated else None
        offers.append(
            EncoderOffer(
                name,
                **vars(offer),
                licence=spec.licence,
                access_page=page,
                set_name=chosen.name,
                slides=len(due),
                seconds=cpu_seconds(spec, _patches(present, sum(due), len(due))),
            )
        )
    return offers


def set_like(snapshot: Snapshot, present: EmbeddingSet, encoder: str) -> EmbeddingSet:
    """The set, new or not, that differs from `present` in its encoder alone."""
    return region_set(
        snapshot,
        method=present.method,
        encoder=encoder,
        finest_mpp=present.mpp,
        stride=present.stride,
    )


def _patches(present: EmbeddingSet, vectors: int, slides: int) -> float:
    """The pixels that were encoded for so many of a set's vectors, counted in patches."""
    kind = kind_of(present)
    each = 1 if kind.encodes_each_vector else (present.stride / _PATCH_SIDE) ** 2
    return vectors * each + kind.learns * slides * _ALTERED_CROPS
