"""Choosing the embedding set that an indexing run adds to."""

from dataclasses import replace
from pathlib import Path

from engine.encoders.digests import check_weights, weights_digest
from engine.encoders.table import DEFAULT_ENCODER, ENCODERS
from engine.errors import SlideScoutError
from engine.limits import check_mpp
from engine.records.slides import REGION_METHODS, EmbeddingSet
from engine.store.catalog import DEFAULT_REGION_SET
from engine.store.snapshot import Snapshot

_STANDARD = EmbeddingSet(f"dense-{DEFAULT_ENCODER}", "dense", DEFAULT_ENCODER)
_STRIDES = range(16, 225)


def choose_set(
    snapshot: Snapshot,
    *,
    method: str | None = None,
    encoder: str | None = None,
    weights: Path | None = None,
    finest_mpp: float | None = None,
    stride: int | None = None,
) -> EmbeddingSet:
    """The set with these settings, new or existing. What is not given follows the default set."""
    _check(method, finest_mpp, stride)
    default = snapshot.sets.get(snapshot.settings.get(DEFAULT_REGION_SET, ""), _STANDARD)
    encoder = encoder or default.encoder
    encoder = encoder.lower() if encoder.lower() in ENCODERS else encoder
    if weights is None:
        # An encoder that came from a file, such as a fine-tuned one, is known by name thereafter.
        namesakes = [
            known for known in (default, *snapshot.sets.values()) if known.encoder == encoder
        ]
        if namesakes:
            check_weights(namesakes[0])
            weights = namesakes[0].weights_path
    wanted = EmbeddingSet(
        name="",
        method="urica" if (method or default.method) == "urica" else "dense",
        encoder=encoder,
        weights=str(weights.resolve()) if weights else None,
        mpp=finest_mpp or default.mpp,
        stride=stride or default.stride,
    )
    name = _name(wanted)
    return replace(snapshot.sets.get(name, wanted), name=name, weights=wanted.weights)


def _check(method: str | None, finest_mpp: float | None, stride: int | None) -> None:
    if method is not None and method not in REGION_METHODS:
        raise SlideScoutError(f"There is no method {method!r}. Choose dense or urica.")
    if stride is not None and stride not in _STRIDES:
        raise SlideScoutError(
            f"A stride of {stride} px cannot be used. Choose {_STRIDES[0]} to {_STRIDES[-1]}."
        )
    check_mpp(finest_mpp, "The finest scale")


def _name(embedding_set: EmbeddingSet) -> str:
    parts = [embedding_set.method, embedding_set.encoder]
    if embedding_set.weights_path is not None:
        parts.append(weights_digest(embedding_set.weights_path))
    if embedding_set.mpp != _STANDARD.mpp:
        parts.append(f"{embedding_set.mpp:g}mpp")
    if embedding_set.stride != _STANDARD.stride:
        parts.append(f"stride{embedding_set.stride}")
    return "-".join(parts)
