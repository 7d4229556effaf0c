"""From an encoder and settings to the set that they describe, and its name."""

from dataclasses import replace
from pathlib import Path

from engine.encoders.digests import check_weights, weights_digest
from engine.encoders.table import DEFAULT_ENCODER, ENCODERS
from engine.errors import SlideScoutError
from engine.limits import check_mpp
from engine.records.sets import REGION_METHODS, EmbeddingSet
from engine.store.snapshot import Snapshot

STANDARD = EmbeddingSet(
    f"{REGION_METHODS[0]}-{DEFAULT_ENCODER}", REGION_METHODS[0], DEFAULT_ENCODER
)
_STRIDES = range(16, 225)


def encoder_set(
    snapshot: Snapshot, method: str, encoder: str, weights: Path | None
) -> EmbeddingSet:
    """An encoder's set with standard settings. One that came from a file is known by name."""
    encoder = encoder.lower() if encoder.lower() in ENCODERS else encoder
    if weights is None:
        for known in (_pattern(snapshot), *snapshot.sets.values()):
            if known.encoder == encoder:
                check_weights(known)
                weights = known.weights_path
                break
    name = "-".join([method, encoder, *([weights_digest(weights)] if weights else [])])
    return EmbeddingSet(name, method, encoder, str(weights.resolve()) if weights else None)


def region_set(
    snapshot: Snapshot,
    *,
    method: str | None = None,
    encoder: str | None = None,
    weights: Path | None = None,
    finest_mpp: float | None = None,
    stride: int | None = None,
) -> EmbeddingSet:
    """The set with these settings, new or not. The rest follow the set for similar tissue."""
    if method not in (None, *REGION_METHODS):
        raise SlideScoutError(
            f"There is no method {method!r}. Choose {' or '.join(REGION_METHODS)}."
        )
    if stride is not None and stride not in _STRIDES:
        raise SlideScoutError(
            f"A stride of {stride} px cannot be used. Choose {_STRIDES[0]} to {_STRIDES[-1]}."
        )
    check_mpp(finest_mpp, "The finest scale")
    serving = _pattern(snapshot)
    plain = encoder_set(snapshot, method or serving.method, encoder or serving.encoder, weights)
    mpp, stride = finest_mpp or serving.mpp, stride or serving.stride
    name = (
        plain.name + scale_suffix(mpp) + (f"-stride{stride}" if stride != STANDARD.stride else "")
    )
    wanted = replace(plain, name=name, mpp=mpp, stride=stride)
    return replace(snapshot.sets.get(name, wanted), weights=plain.weights)


def _pattern(snapshot: Snapshot) -> EmbeddingSet:
    """The set for similar tissue or, if that was imported, the largest that was indexed."""
    serving = snapshot.chosen("similar") or STANDARD
    if serving.method in REGION_METHODS:
        return serving
    others = (one for one in snapshot.sets.values() if one.method in REGION_METHODS)
    return max(others, key=lambda one: len(snapshot.members[one.name]), default=STANDARD)


def scale_suffix(mpp: float) -> str:
    """What a finest scale adds to a set's name."""
    return f"-{mpp:g}mpp" if mpp != STANDARD.mpp else ""
