"""The training loop of the attention networks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from engine.arrays import Array
from engine.learning.attention import AttentionNetwork
from engine.learning.discriminant import class_means
from engine.learning.examples import Examples
from engine.learning.networks import AttentionMIL, bag_losses, within_site
from engine.progress import OnProgress, Progress
from engine.records.training import Epoch

_MOST_EPOCHS, _PATIENCE = 40, 6
_SMALLEST_GAIN = 1e-3
_STEPS_AN_EPOCH = (12, 60)
_PATCHES_A_STEP = 2048
_BAGS_A_STEP = (4, 64)
_MOST_PATCHES_DRAWN = 512
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_SHIFT = 0.7


@dataclass(frozen=True)
class Lesson:
    """Positions of the slides that one network learns from, and of those that it is tried on."""

    train: Array
    tried: Array


StopGroup = Mapping[int, Array]
"""Some networks, by number, each with the slides whose loss says when they stop together."""


@dataclass
class Fitted:
    """A group's networks as they were after `best_epoch`, and the curves that it saw."""

    networks: dict[int, AttentionNetwork] = field(default_factory=dict)
    curves: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = math.inf

    @property
    def finished(self) -> bool:
        """Whether more epochs would be in vain."""
        return len(self.curves) >= min(_MOST_EPOCHS, self.best_epoch + _PATIENCE)


def fit_networks(
    build: Callable[[int, int], AttentionMIL],
    examples: Examples,
    lessons: Sequence[Lesson],
    groups: Sequence[StopGroup],
    seed: int,
    on_progress: OnProgress,
) -> list[Fitted]:
    """Train one network for each lesson, once. Each group keeps the epoch that suits its slides."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        random = np.random.default_rng(seed)
        shape = examples.patches.shape[1], len(examples.labels.classes)
        learners = [_Learner(build(*shape), examples, lesson, random) for lesson in lessons]
        results = [Fitted() for _ in groups]
        for epoch in range(1, _MOST_EPOCHS + 1):
            running = [pair for pair in zip(groups, results, strict=True) if not pair[1].finished]
            if not running:
                break
            on_progress(Progress((epoch - 1) / _MOST_EPOCHS, f"Training, epoch {epoch}"))
            for number in sorted({number for group, _ in running for number in group}):
                learners[number].train_epoch()
            for group, fitted in running:
                measured = [learners[number].measure(slides) for number, slides in group.items()]
                fitted.curves.append(Epoch(*np.mean(measured, axis=0).tolist()))
                if (loss := fitted.curves[-1].validation_loss) < fitted.best_loss - _SMALLEST_GAIN:
                    fitted.networks = {number: learners[number].export() for number in group}
                    fitted.best_epoch, fitted.best_loss = epoch, loss
    return results


class _Learner:
    """One network on one lesson. What it exports is a running average of its weights."""

    def __init__(
        self, network: AttentionMIL, examples: Examples, lesson: Lesson, random: np.random.Generator
    ) -> None:
        self._network, self._examples = network, examples
        self._lesson, self._random = lesson, random
        self._drawn = int(min(np.median(examples.sizes), _MOST_PATCHES_DRAWN))
        self._batch = int(np.clip(_PATCHES_A_STEP // self._drawn, *_BAGS_A_STEP))
        self._steps = int(np.clip(len(lesson.train) // self._batch, *_STEPS_AN_EPOCH))
        self._averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.95)).eval()
        self._optimiser = torch.optim.AdamW(
            network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._patches = torch.from_numpy(examples.patches)
        self._codes = torch.from_numpy(examples.codes).long()
        taught = examples.labels.taught_by([examples.slides[at] for at in lesson.train])
        self._allowed = torch.from_numpy(taught.allowed(examples.slides))
        self._allowed[torch.arange(len(self._codes)), self._codes] = True

        codes = examples.codes[lesson.train]
        rarity = 1 / np.bincount(codes)[codes]
        self._chances = rarity / rarity.sum()
        means = examples.summaries[lesson.train, : examples.patches.shape[1]]
        centroids = class_means(means, codes, len(examples.labels.classes))
        self._offsets = torch.from_numpy(means - centroids[codes])
        self._train_loss = math.inf
        self._losses, self._right = np.full((2, len(examples.slides)), np.nan)

    def train_epoch(self) -> None:
        """Learn from bags drawn evenly from the classes, then try the network."""
        total = 0.0
        for _ in range(self._steps):
            slides = self._random.choice(self._lesson.train, self._batch, p=self._chances)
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
        self._train_loss = total / self._steps
        self._validate()

    def measure(self, slides: Array) -> tuple[float, float, float]:
        """The last epoch's training loss, and its loss and accuracy on those tried slides."""
        return self._train_loss, self._losses[slides].mean(), self._right[slides].mean()

    @torch.no_grad()
    def _validate(self) -> None:
        """Each tried slide is shown with the same patches each time."""
        slides = self._lesson.tried
        places = (np.arange(self._drawn) + 0.5) / self._drawn
        batches = np.array_split(slides, math.ceil(len(slides) / self._batch))
        logits = torch.cat([self._averaged(self._draw(batch, places))[0] for batch in batches])
        codes, allowed = self._codes[slides], self._allowed[slides]
        self._right[slides] = (within_site(logits, allowed).argmax(dim=1) == codes).numpy()
        self._losses[slides] = bag_losses(logits, codes, allowed).numpy()

    def export(self) -> AttentionNetwork:
        """The network as it stands."""
        assert isinstance(self._averaged.module, AttentionMIL)
        return self._averaged.module.export()

    def _draw(self, slides: Array, places: Array) -> Tensor:
        """Patches of each slide, at `places` from 0 to 1 along its bag."""
        within = (places * self._examples.sizes[slides, None]).astype(np.int64)
        return self._patches[torch.from_numpy(self._examples.starts[slides, None] + within)].float()
