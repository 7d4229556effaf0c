"""Reading a weights file without running code from it, and renaming its tensors to timm's."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from engine.errors import SlideScoutError

Tensors = dict[str, Tensor]

_CONTAINERS = ("state_dict", "model", "teacher")
_PREFIXES = ("module.", "base_encoder.", "backbone.", "model.", "vit.", "dinov2.", "resnet.")
# Applied in order to each name in a checkpoint of the transformers library.
_TRANSFORMERS_NAMES = (
    ("embeddings.patch_embeddings.projection", "patch_embed.proj"),
    ("embeddings.position_embeddings", "pos_embed"),
    ("embeddings.register_tokens", "reg_token"),
    ("embeddings.", ""),
    ("encoder.layer.", "blocks."),
    ("attention.attention.", "attn."),
    ("attention.output.dense", "attn.proj"),
    ("intermediate.dense", "mlp.fc1"),
    ("output.dense", "mlp.fc2"),
    ("weights_in", "fc1"),
    ("weights_out", "fc2"),
    ("layernorm_before", "norm1"),
    ("layernorm_after", "norm2"),
    ("layernorm", "norm"),
    ("layer_scale", "ls"),
    ("lambda1", "gamma"),
)


def read_checkpoint(path: Path) -> Tensors:
    """Read the encoder's tensors from a safetensors or PyTorch file, whatever its suffix."""
    try:
        tensors = _unwrap(_read(path))
        return _from_transformers(tensors) if "embeddings.cls_token" in tensors else tensors
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise SlideScoutError(
            f"{path}: this file is damaged, or holds more than tensors (pickled code is never "
            "run). Download it again, or save the model's state_dict as .safetensors."
        ) from error


def _read(path: Path) -> object:
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    if is_safetensors:
        return load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)


def _unwrap(content: object) -> Tensors:
    """Dig the encoder out of a training checkpoint, which may hold other networks too."""
    if not isinstance(content, dict):
        raise TypeError("not a dictionary of tensors")
    for container in _CONTAINERS:
        if isinstance(content.get(container), dict):
            return _unwrap(content[container])
    tensors = {name: value for name, value in content.items() if isinstance(value, Tensor)}
    for prefix in _PREFIXES:
        inside = {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
        tensors = inside or tensors
    return tensors


def _from_transformers(tensors: Tensors) -> Tensors:
    renamed = {}
    for name, tensor in tensors.items():
        for theirs, ours in _TRANSFORMERS_NAMES:
            name = name.replace(theirs, ours)
        renamed[name] = tensor
    for query in [name for name in renamed if ".query." in name]:
        parts = [renamed.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        renamed[query.replace("query", "qkv")] = torch.cat(parts)
    if "reg_token" in renamed:
        # With registers, timm keeps positions for the patches alone.
        positions = renamed["pos_embed"]
        renamed["cls_token"] = renamed["cls_token"] + positions[:, :1]
        renamed["pos_embed"] = positions[:, 1:]
    return renamed
