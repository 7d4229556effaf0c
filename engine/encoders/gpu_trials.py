"""Each way in which the default encoder uses a GPU, tried against the CPU on generated pictures."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch

from engine.arrays import Array
from engine.encoders.agreement import agreement_of
from engine.encoders.batching import Batcher
from engine.encoders.graphs import load_graph
from engine.encoders.interfaces import Output, Runtime
from engine.encoders.models import load_model
from engine.encoders.networks import Network, build_network
from engine.encoders.table import DEFAULT_ENCODER, ENCODERS
from engine.encoders.textures import stained_textures
from engine.encoders.torch_runtime import TorchRuntime, fitting_in
from engine.hardware import Trial, timed, usable_cores

_LEAST_AGREEMENT = 0.99
_SIDES = (512, 224)
"""Of a tile and of a patch."""


def encoder_trials(device: str, count: int = 16) -> Iterator[Trial]:
    """Answers are compared with full precision, and speed with what the CPU would really run."""
    spec = ENCODERS[DEFAULT_ENCODER]
    model = load_model(spec, None)
    tiles, patches = (stained_textures(count, side, side, seed=1) for side in _SIDES)
    works: tuple[tuple[str, Output, Callable[[Runtime], Array]], ...] = (
        ("tiles", "dense", partial(_tile_by_tile, tiles)),
        ("patches", "window", lambda runtime: runtime.run(patches, alone=True)),
    )
    for work, output, run in works:
        network = build_network(spec, model, output)
        plain = TorchRuntime(network, "cpu")
        on_card: Runtime = TorchRuntime(copy.deepcopy(network), device)
        found, seconds = timed(partial(run, Batcher(on_card) if output == "dense" else on_card))
        _, seconds_on_cpu = timed(partial(run, load_graph(spec, None, output) or plain))
        agreement = agreement_of(found, run(plain))
        yield Trial(work, agreement, _LEAST_AGREEMENT, seconds_on_cpu / seconds)
    yield _finetuning_trial(build_network(spec, model, "window"), patches, device)


def _tile_by_tile(tiles: Array, runtime: Runtime) -> Array:
    threads = len(tiles) if isinstance(runtime, Batcher) else usable_cores()
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(partial(runtime.run, alone=False), tiles[:, None])))


def _finetuning_trial(network: Network, patches: Array, device: str) -> Trial:
    def gradient(network: Network, device: str) -> Array:
        network.zero_grad()
        network(torch.tensor(patches, device=device)).square().mean().backward()
        parts = [one.grad.flatten() for one in network.parameters() if one.grad is not None]
        return torch.cat(parts).cpu().numpy().astype(np.float64)

    network.requires_grad_(True)
    wanted, seconds_on_cpu = timed(partial(gradient, network, "cpu"))
    with fitting_in(device):
        found, seconds = timed(partial(gradient, network.to(device), device))
    cosine = float(found @ wanted / (np.linalg.norm(found) * np.linalg.norm(wanted)))
    return Trial("fine-tuning", cosine, _LEAST_AGREEMENT, seconds_on_cpu / seconds)
