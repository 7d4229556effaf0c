"""Fine-tuning a general encoder on patches that carry their slide's label."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional as F

from engine.arrays import Array
from engine.encoders.device import choose_device
from engine.encoders.models import load_model
from engine.encoders.networks import WindowNetwork
from engine.encoders.resizing import resize_windows
from engine.encoders.table import BASE_KEY, encoder_spec, fine_tuned_base
from engine.encoders.torch_runtime import fitting_in
from engine.errors import SlideScoutError
from engine.files import replacing
from engine.progress import OnProgress, Progress, ignore_progress, portion, step_of

_BATCH_SIZE = 16
_ENCODER_RATE = 2e-5
_HEAD_RATE = 1e-3
_HEAD_PENALTY = 0.01
_PATIENCE = 2
_COLOUR_GAIN, _COLOUR_SHIFT = 0.08, 10.0


@dataclass(frozen=True)
class Parts:
    """Rows of the patches that teach, that choose the epoch, and that are only scored."""

    training: Array
    tuning: Array
    scored: Array


@dataclass(frozen=True)
class FineTuningReport:
    """Balanced accuracies on the scored patches.

    `accuracy_before` is that of a linear classifier on the encoder as it was.
    """

    accuracy_before: float
    accuracy: float


def finetune(
    base_name: str,
    weights: Path | None,
    patches: Array,
    labels: Array,
    parts: Parts,
    out_path: Path,
    seed: int = 0,
    on_progress: OnProgress = ignore_progress,
    *,
    epochs: int = 5,
) -> FineTuningReport:
    """Train on uint8 (n, h, w, 3), and write the best weights."""
    if len(np.unique(labels[parts.training])) < 2 or not (len(parts.tuning) and len(parts.scored)):
        raise SlideScoutError(
            "Fine-tuning needs training patches of two labels or more, and validation patches "
            "from other patients. Label more slides."
        )
    spec = encoder_spec(base_name, weights)
    network = WindowNetwork(spec, load_model(spec, weights))
    device = choose_device()
    with fitting_in(device):
        data = _Patches(patches, labels, parts, network.layout.side, spec.centre_crop, device)
        report = _train(network.to(device), data, epochs, np.random.default_rng(seed), on_progress)
    base = (weights and fine_tuned_base(weights)) or base_name
    tensors = {name: t.cpu().contiguous() for name, t in network.model.state_dict().items()}
    try:
        with replacing(out_path) as partial:
            partial.write_bytes(save(tensors, {BASE_KEY: base}))
    except OSError as error:
        raise SlideScoutError(
            f"{out_path}: the weights cannot be written ({error.strerror}). Check the folder."
        ) from error
    return report


class _Patches:
    """The labelled patches, handed out in batches on the device."""

    def __init__(
        self, pixels: Array, labels: Array, parts: Parts, side: int, crop: float, device: str
    ) -> None:
        self._pixels, self._side, self._crop, self._device = pixels, side, crop, device
        self.training, self.tuning, self.scored = parts.training, parts.tuning, parts.scored
        names, classes = np.unique(labels, return_inverse=True)
        self.class_count = len(names)
        self.classes = torch.tensor(classes, device=device)
        # Each class counts equally, in every part.
        shares = np.zeros(len(classes), np.float32)
        for rows in (self.training, self.tuning, self.scored):
            counts = np.bincount(classes[rows])
            shares[rows] = 1 / (counts[classes[rows]] * np.count_nonzero(counts))
        self._shares = torch.tensor(shares, device=device)

    def images(self, rows: Array) -> Tensor:
        windows = resize_windows(self._pixels[rows], self._side, self._crop)
        return torch.tensor(windows, device=self._device)

    def loss(self, logits: Tensor, rows: Array) -> Tensor:
        """Give these rows' part of their split's class-balanced cross-entropy."""
        return F.cross_entropy(logits, self.classes[rows], reduction="none") @ self._shares[rows]

    def accuracy(self, logits: Tensor, rows: Array) -> float:
        return float((logits.argmax(1) == self.classes[rows]).float() @ self._shares[rows])


class _Head(nn.Module):
    """A linear classifier, fitted first so that its errors do not wreck the encoder's features."""

    def __init__(self, features: Tensor, data: _Patches) -> None:
        super().__init__()
        self._mean, self._spread = features.mean(0), features.std(0).mean() + 1e-6
        self.weight = nn.Parameter(features.new_zeros(data.class_count, features.shape[1]))
        self.bias = nn.Parameter(features.new_zeros(data.class_count))
        optimiser = torch.optim.LBFGS(self.parameters(), max_iter=50, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimiser.zero_grad()
            penalty = _HEAD_PENALTY * self.weight.square().sum()
            loss = data.loss(self(features), data.training) + penalty
            loss.backward()
            return loss

        optimiser.step(objective)

    def forward(self, features: Tensor) -> Tensor:
        return F.linear((features - self._mean) / self._spread, self.weight, self.bias)


def _train(
    network: WindowNetwork,
    data: _Patches,
    epochs: int,
    random: np.random.Generator,
    report: OnProgress,
) -> FineTuningReport:
    """Leave `network` at its best epoch. It stays in eval mode: batch statistics are kept."""
    steps = [step_of(report, i, epochs + 2) for i in range(epochs + 2)]
    head = _Head(_features(network, data, data.training, portion(steps[0], 0, 0.8)), data)

    def logits_of(rows: Array, on_progress: OnProgress) -> Tensor:
        return head(_features(network, data, rows, on_progress)).detach()

    before = data.accuracy(logits_of(data.scored, portion(steps[0], 0.8, 1)), data.scored)
    network.requires_grad_(True)
    optimiser = torch.optim.AdamW(network.parameters(), lr=_ENCODER_RATE)
    optimiser.add_param_group({"params": head.parameters(), "lr": _HEAD_RATE})
    best_loss, best_epoch, best_state = math.inf, 0, None
    for epoch in range(1, epochs + 1):
        batches = _batches(random.permutation(data.training))
        for done, rows in enumerate(batches):
            steps[epoch](Progress(0.8 * done / len(batches), f"Fine-tuning, epoch {epoch}"))
            logits = head(network(_augment(data.images(rows), random)))
            optimiser.zero_grad()
            (data.loss(logits, rows) * len(batches)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        loss = float(data.loss(logits_of(data.tuning, portion(steps[epoch], 0.8, 1)), data.tuning))
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
            best_state = copy.deepcopy((network.state_dict(), head.state_dict()))
        elif epoch - best_epoch >= _PATIENCE:
            break
    if best_state is None:
        raise SlideScoutError("Fine-tuning diverged. Keep the encoder as it is, or try another.")
    network.load_state_dict(best_state[0])
    head.load_state_dict(best_state[1])
    accuracy = data.accuracy(logits_of(data.scored, steps[-1]), data.scored)
    return FineTuningReport(before, accuracy)


@torch.no_grad()
def _features(network: WindowNetwork, data: _Patches, rows: Array, report: OnProgress) -> Tensor:
    batches, features = _batches(rows), []
    for done, batch in enumerate(batches):
        report(Progress(done / len(batches), "Encoding patches"))
        features.append(network(data.images(batch)))
    return torch.cat(features)


def _batches(rows: Array) -> list[Array]:
    return np.array_split(rows, math.ceil(len(rows) / _BATCH_SIZE))


def _augment(images: Tensor, random: np.random.Generator) -> Tensor:
    """Turn, mirror and tint each image: none of these changes a diagnosis."""
    turned = torch.stack([image.rot90(int(random.integers(4))) for image in images])
    mirrored = torch.stack([image.flip(0) if random.random() < 0.5 else image for image in turned])
    draws = random.uniform(-1, 1, (2, len(images), 1, 1, 3)).astype(np.float32)
    gain, shift = torch.tensor(draws, device=images.device)
    return (mirrored * (1 + _COLOUR_GAIN * gain) + _COLOUR_SHIFT * shift).clamp(0, 255)
