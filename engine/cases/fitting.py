"""The training loop of the attention networks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from engine.arrays import Array
from engine.cases.attention import AttentionNetwork
from engine.cases.discriminant import class_means
from engine.cases.examples import Examples
from engine.cases.networks import AttentionMIL, bag_loss, within_site
from engine.cases.report import Epoch
from engine.cases.splits import Fold
from engine.progress import OnProgress, Progress

_MOST_EPOCHS, _PATIENCE = 40, 6
_SMALLEST_GAIN = 1e-3
_STEPS_AN_EPOCH = (12, 60)
_PATCHES_A_STEP = 2048
_BAGS_A_STEP = (4, 64)
_MOST_PATCHES_DRAWN = 512
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_SHIFT = 0.7


@dataclass(frozen=True)
class Fitted:
    """One network for each fold, as they were after `best_epoch`."""

    networks: tuple[AttentionNetwork, ...]
    curves: list[Epoch]
    best_epoch: int


def fit_networks(
    build: Callable[[int, int], AttentionMIL],
    examples: Examples,
    folds: Sequence[Fold],
    seed: int,
    on_progress: OnProgress,
) -> Fitted:
    """Train side by side, and stop together: no fold's slides pick their own best epoch."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        random = np.random.default_rng(seed)
        shape = examples.patches.shape[1], len(examples.labels.classes)
        learners = [_Learner(build(*shape), examples, fold, random) for fold in folds]
        curves: list[Epoch] = []
        best, best_epoch, best_loss = tuple(one.export() for one in learners), 0, math.inf
        while len(curves) < min(_MOST_EPOCHS, best_epoch + _PATIENCE):
            on_progress(Progress(len(curves) / _MOST_EPOCHS, f"Training, epoch {len(curves) + 1}"))
            measured = [(one.train_epoch(), *one.validate()) for one in learners]
            curves.append(Epoch(*np.mean(measured, axis=0).tolist()))
            if curves[-1].validation_loss < best_loss - _SMALLEST_GAIN:
                best = tuple(one.export() for one in learners)
                best_epoch, best_loss = len(curves), curves[-1].validation_loss
    return Fitted(best, curves, best_epoch)


class _Learner:
    """One network on one fold. What it exports is a running average of its weights."""

    def __init__(
        self, network: AttentionMIL, examples: Examples, fold: Fold, random: np.random.Generator
    ) -> None:
        self._network, self._examples, self._fold, self._random = network, examples, fold, random
        self._drawn = int(min(np.median(examples.sizes), _MOST_PATCHES_DRAWN))
        self._batch = int(np.clip(_PATCHES_A_STEP // self._drawn, *_BAGS_A_STEP))
        self._steps = int(np.clip(len(fold.train) // self._batch, *_STEPS_AN_EPOCH))
        self._averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.95)).eval()
        self._optimiser = torch.optim.AdamW(
            network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._patches = torch.from_numpy(examples.patches)
        self._codes = torch.from_numpy(examples.codes).long()
        self._allowed = torch.from_numpy(examples.labels.allowed(examples.slides))
        self._allowed[torch.arange(len(self._codes)), self._codes] = True

        codes = examples.codes[fold.train]
        rarity = 1 / np.bincount(codes)[codes]
        self._chances = rarity / rarity.sum()
        means = examples.summaries[fold.train, : examples.patches.shape[1]]
        centroids = class_means(means, codes, len(examples.labels.classes))
        self._offsets = torch.from_numpy(means - centroids[codes])

    def train_epoch(self) -> float:
        """Learn from bags drawn evenly from the classes, and return the mean loss."""
        total = 0.0
        for _ in range(self._steps):
            slides = self._random.choice(self._fold.train, self._batch, p=self._chances)
            bags = self._draw(slides, self._random.random((self._batch, self._drawn)))
            # How another slide differs from its class, much of it stain and scanner, is noise.
            offsets = self._offsets[torch.randint(len(self._offsets), (self._batch,))]
            bags += _SHIFT * torch.randn(self._batch, 1, 1) * offsets[:, None]
            loss = self._network.loss(bags, self._codes[slides], self._allowed[slides])
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            self._averaged.update_parameters(self._network)
            total += loss.item()
        return total / self._steps

    @torch.no_grad()
    def validate(self) -> tuple[float, float]:
        """The loss and the accuracy on the validation slides, with the same patches each time."""
        slides = self._fold.validation
        places = (np.arange(self._drawn) + 0.5) / self._drawn
        batches = np.array_split(slides, math.ceil(len(slides) / self._batch))
        logits = torch.cat([self._averaged(self._draw(batch, places))[0] for batch in batches])
        codes, allowed = self._codes[slides], self._allowed[slides]
        right = within_site(logits, allowed).argmax(dim=1) == codes
        return bag_loss(logits, codes, allowed).item(), right.float().mean().item()

    def export(self) -> AttentionNetwork:
        """The network as it stands."""
        assert isinstance(self._averaged.module, AttentionMIL)
        return self._averaged.module.export()

    def _draw(self, slides: Array, places: Array) -> Tensor:
        """Patches of each slide, at `places` from 0 to 1 along its bag."""
        within = (places * self._examples.sizes[slides, None]).astype(np.int64)
        return self._patches[torch.from_numpy(self._examples.starts[slides, None] + within)].float()
