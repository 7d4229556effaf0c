"""Building an encoder's timm model and filling it with exactly its weights."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers.mlp import SwiGLUPacked

from engine.encoders.checkpoints import Tensors, read_checkpoint
from engine.encoders.downloads import fetch_weights, unreachable
from engine.encoders.table import ENCODERS, EncoderSpec, HubFile
from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.wording import first_sentence

Model = Any
"""A timm model: torch types a module's attributes too loosely to be of use."""

_TRAINING_PARTS = ("head.", "fc.", "classifier.", "pooler.", "mask_token")


def load_model(spec: EncoderSpec, weights: Path | None) -> Model:
    """Build the model with the tensors in `weights`, or else with its published ones."""
    if weights is None:
        if spec.source is None:
            return build_model(spec, pretrained=True)
        weights = fetch_weights(spec.name, spec.source)
    # The table's models store every tensor, so they can skip a slow random initialisation.
    with torch.device("meta") if spec.source else nullcontext():
        model = build_model(spec)
    model.load_state_dict(_fitting_tensors(spec, model, weights), assign=True)
    return model.float().requires_grad_(False)


def build_model(spec: EncoderSpec, *, pretrained: bool = False) -> Model:
    """Build the architecture, without its classifier; timm fetches `pretrained` weights."""
    if ":" not in spec.architecture and not timm.is_model(spec.architecture):
        raise SlideScoutError(
            f"{spec.architecture!r} is not an encoder. Choose from {', '.join(ENCODERS)}, or give "
            "a timm model's name. A fine-tuned encoder goes by its file.",
            Remedy.GIVE_WEIGHTS,
        )
    options = dict(spec.options)
    if options.pop("swiglu", False):
        options.update(mlp_layer=SwiGLUPacked, act_layer=torch.nn.SiLU)
    if epsilon := options.pop("norm_eps", None):
        options.update(norm_layer=partial(torch.nn.LayerNorm, eps=epsilon))
    try:
        if pretrained and (source := _hub_file(spec.architecture)):
            fetch_weights(spec.name, source)  # Into timm's cache, failing sooner and more clearly.
        model: Model = timm.create_model(spec.architecture, pretrained, num_classes=0, **options)
    except SlideScoutError:
        raise
    except RuntimeError as error:
        raise SlideScoutError(
            f"{spec.name}: timm cannot load it ({first_sentence(error)}). "
            "Check the name, or get a copy.",
            Remedy.GIVE_WEIGHTS,
        ) from error
    except Exception as error:  # As for the table's downloads, the kinds are not listed anywhere.
        raise unreachable(spec.name, "the model's page") from error
    if spec.pooling == "third_stage":
        model.layer4 = torch.nn.Identity()
    return model.eval().requires_grad_(False)


def _hub_file(architecture: str) -> HubFile | None:
    if ":" in architecture:
        scheme, _, repository = architecture.partition(":")
        return HubFile(repository) if scheme == "hf-hub" and "@" not in repository else None
    published = timm.get_pretrained_cfg(architecture)
    if published is None or not published.hf_hub_id or published.hf_hub_filename:
        return None
    return HubFile(published.hf_hub_id)


def _fitting_tensors(spec: EncoderSpec, model: Model, path: Path) -> Tensors:
    """Read the file's tensors, refusing it unless they are the model's own, one for one."""
    wanted = model.state_dict()
    unused = _TRAINING_PARTS + (("layer4.",) if spec.pooling == "third_stage" else ())
    # Older checkpoints lack these counters, which take no part in encoding.
    tensors = {name: torch.tensor(0) for name in wanted if name.endswith("num_batches_tracked")}
    for name, tensor in read_checkpoint(path).items():
        if name in wanted or not name.startswith(unused):
            tensors[name] = tensor
    for name in (*wanted, *tensors):
        if fault := _fault(tensors.get(name), wanted.get(name)):
            raise SlideScoutError(
                f"{path}: these weights do not fit {spec.name} ({name!r} {fault}).",
                Remedy.NAME_ENCODER,
            )
    return tensors


def _fault(found: torch.Tensor | None, wanted: torch.Tensor | None) -> str | None:
    if found is None:
        return "is missing"
    if wanted is None:
        return "is not part of it"
    if found.shape != wanted.shape:
        return f"is {tuple(found.shape)}, not {tuple(wanted.shape)}"
    return None if found.isfinite().all() else "holds values that are not numbers"
