import warnings
from functools import partial

import numpy as np
import pytest
import torch

from engine.encoders import device, gpu_trials, torch_runtime
from engine.encoders.interfaces import Layout
from engine.encoders.models import load_model
from engine.encoders.networks import build_network
from engine.encoders.table import ENCODERS
from engine.encoders.textures import stained_textures
from engine.encoders.torch_runtime import TorchRuntime
from engine.errors import SlideScoutError
from engine.upkeep import gpus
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
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(device, "_has_nvidia_driver", lambda: cuda)
    monkeypatch.setattr(device, "_cuda_fault", lambda: None)
    monkeypatch.setattr(device, "_has_mps", lambda: mps)
    assert device.choose_device() == chosen


@pytest.fixture
def driver(monkeypatch):
    """A machine with an NVIDIA driver, and a PyTorch that sees its card."""
    for variable in ("SLIDESCOUT_DEVICE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(device, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(device, "_has_mps", lambda: False)
    monkeypatch.setattr(device, "_fault_in_torch", device._fault_in_torch.__wrapped__)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def no_kernels(*args, **kwargs):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSee")


def old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver is too old. Please update", stacklevel=1)
    return False


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "cause"),
    [
        (torch.backends.cuda, "is_built", lambda: False, "built for the CPU alone."),
        (torch.cuda, "is_available", old_driver, "The NVIDIA driver is too old)."),
        (torch, "ones", no_kernels, "no kernel image is available for execution on the device)."),
        (device, "torch_is_pending", lambda: True, "not installed yet."),
    ],
)
def test_a_card_that_torch_cannot_use_leaves_the_cpu_and_a_way_out(
    driver, monkeypatch, caplog, owner, name, stand_in, cause
):
    monkeypatch.setattr(owner, name, stand_in)
    assert device.choose_device() == "cpu"
    assert device.describe_device().endswith("the GPU is not used")
    finding = next(gpus.check_gpus())
    assert finding.status == "problem"
    assert f"{cause} Run `python run.py install cuda`" in finding.detail
    device.warn_of_idle_card.__wrapped__()
    assert caplog.messages == [finding.detail]


@pytest.mark.parametrize("setting", [("SLIDESCOUT_DEVICE", "cpu"), ("CUDA_VISIBLE_DEVICES", "")])
def test_a_card_that_is_left_alone_is_no_problem(driver, monkeypatch, setting):
    monkeypatch.setenv(*setting)
    assert (device.choose_device(), device.idle_card(), device.visible_cards()) == ("cpu", None, [])


@pytest.mark.parametrize(("visible", "cards"), [(None, ["0", "1"]), ("5,2,9", ["5", "2"])])
def test_cards_are_named_as_cuda_counts_them(driver, monkeypatch, visible, cards):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert device.visible_cards() == cards


def test_cuda_is_given_pinned_memory_and_awaited_outside_the_turn(monkeypatch):
    runtime, happened, empty = TorchRuntime(SmallCard(room=99), "cpu"), [], torch.empty

    class Event:
        def __init__(self, blocking):
            self.record = lambda: happened.append(("record", runtime._turn.locked()))
            self.synchronize = lambda: happened.append(("wait", runtime._turn.locked()))

    def pinned(shape, dtype, pin_memory):
        happened.append((dtype, pin_memory))
        return empty(shape, dtype=dtype)

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch, "empty", pinned)
    runtime._queued = True
    assert runtime.run(IMAGES[:3], alone=False).ravel().tolist() == [0, 1, 2]
    assert happened == [
        (torch.uint8, True),
        (torch.float32, True),
        ("record", True),
        ("wait", False),
    ]


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_overflows_half_precision_is_run_in_full():
    class Loud(SmallCard):
        def forward(self, pixels):
            return (1e4 * pixels.flatten(1)).to(torch.float16 if runtime._half else torch.float32)

    runtime = TorchRuntime(Loud(room=99), "cpu")
    runtime._half = True
    assert runtime.run(IMAGES, alone=True).ravel().tolist() == [1e4 * n for n in range(11)]


@pytest.mark.parametrize(("mixed_up", "tiles"), [(False, "ok"), (True, "problem")])
def test_doctor_compares_each_use_of_the_card_with_the_cpu(monkeypatch, mixed_up, tiles):
    class Card(torch_runtime.TorchRuntime):
        def __init__(self, network, name):
            super().__init__(network, "cpu")
            self._mixed_up = mixed_up and name is card

        def run(self, images, *, alone):
            return super().run(images[:, ::-1] if self._mixed_up else images, alone=alone)

    card = torch.device("cpu")
    monkeypatch.setattr(gpus, "choose_device", lambda: card)
    monkeypatch.setattr(gpu_trials, "TorchRuntime", Card)
    monkeypatch.setattr(gpu_trials, "_SIDES", (64, 64))
    monkeypatch.setattr(gpu_trials, "encoder_trials", partial(gpu_trials.encoder_trials, count=3))
    found = {finding.check: finding for finding in gpus.check_gpus()}
    statuses = [found[f"GPU, {work}"].status for work in ("tiles", "patches", "fine-tuning")]
    assert statuses == [tiles, tiles, "ok"]
    assert "CPU is 1.0000, at " in found["GPU, fine-tuning"].detail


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
