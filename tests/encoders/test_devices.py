import numpy as np
import pytest
import torch

from engine.encoders import device
from engine.encoders.interfaces import Layout
from engine.encoders.models import load_model
from engine.encoders.networks import build_network
from engine.encoders.table import ENCODERS
from engine.encoders.textures import stained_textures
from engine.encoders.torch_runtime import TorchRuntime
from engine.errors import SlideScoutError
from tests.support.encoders import cosines

IMAGES = np.arange(11, dtype=np.uint8).reshape(11, 1, 1, 1)


class SmallCard(torch.nn.Module):
    """Stands in for a network on a card that holds `room` images."""

    layout = Layout(width=1, side=1)

    def __init__(self, room):
        super().__init__()
        self.room, self.batches = room, []

    def forward(self, pixels):
        self.batches.append(len(pixels))
        if len(pixels) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return pixels.flatten(1)


def test_the_batch_shrinks_until_it_fits_and_stays_small():
    card = SmallCard(room=3)
    found = TorchRuntime(card, "cpu").run(IMAGES, alone=True)
    assert found.ravel().tolist() == list(range(11))
    assert card.batches == [8, 4, 2, 2, 2, 2, 2, 1]


def test_no_room_for_one_image_is_explained():
    with pytest.raises(SlideScoutError, match="smaller encoder"):
        TorchRuntime(SmallCard(room=0), "cpu").run(IMAGES, alone=True)


@pytest.mark.parametrize(
    ("asked", "cuda", "mps", "chosen"),
    [
        ("", True, False, "cuda"),
        ("", False, True, "mps"),
        ("auto", False, False, "cpu"),
        ("CPU", True, True, "cpu"),
    ],
)
def test_the_best_allowed_device_is_chosen(monkeypatch, asked, cuda, mps, chosen):
    monkeypatch.setenv("SLIDESCOUT_DEVICE", asked)
    monkeypatch.setattr(device, "_has_cuda", lambda: cuda)
    monkeypatch.setattr(device, "_has_mps", lambda: mps)
    assert device.choose_device() == chosen


def test_a_card_that_torch_cannot_use_is_pointed_out(monkeypatch):
    monkeypatch.delenv("SLIDESCOUT_DEVICE", raising=False)
    monkeypatch.setattr(device, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(device, "_has_cuda", lambda: False)
    monkeypatch.setattr(device, "_has_mps", lambda: False)
    assert "finds no card" in device.describe_device()


def test_an_unknown_device_is_refused(monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_DEVICE", "tpu")
    with pytest.raises(SlideScoutError, match="auto or cpu"):
        device.choose_device()


@pytest.mark.skipif(device.choose_device() == "cpu", reason="there is no GPU")
@pytest.mark.parametrize("output", ["window", "dense"])
@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_the_gpu_agrees_with_the_cpu(name, output):
    network = build_network(ENCODERS[name], load_model(ENCODERS[name], None), output)
    images = stained_textures(3, 224, 224, seed=4)
    on_cpu = TorchRuntime(network, "cpu").run(images, alone=True)
    on_gpu = TorchRuntime(network, device.choose_device()).run(images, alone=True)
    assert cosines(on_gpu, on_cpu).mean() > 0.999
