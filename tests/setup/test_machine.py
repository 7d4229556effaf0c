import subprocess
from dataclasses import replace

import pytest

from bootstrap.machine import Machine, cuda_build
from tests.support.installing import LINUX


@pytest.mark.parametrize(
    ("machine", "said"),
    [
        (replace(LINUX, python=(3, 15)), "Get 3.14 from python.org"),
        (replace(LINUX, usual_python=False), "free-threaded"),
        (replace(LINUX, release=(2, 17)), "glibc 2.17. Use a Linux or a container with glibc 2.28"),
        (replace(LINUX, release=()), "musl"),
        (replace(LINUX, processor="ppc64le"), "linux on ppc64le"),
        (Machine("darwin", "x86_64", (15, 1)), "Intel Macs"),
        (Machine("darwin", "arm64", (13, 6, 1)), "macOS 13.6.1. Update to macOS 14"),
        (Machine("win32", "arm64"), "Windows on ARM"),
        (Machine("win32", "win32", usual_python=False), "32-bit"),
    ],
)
def test_a_machine_without_wheels_is_told_why(machine, said):
    assert said in machine.obstacle


def test_this_machine_and_the_oldest_supported_ones_have_no_obstacle():
    oldest = Machine("linux", "aarch64", (2, 28)), Machine("darwin", "arm64", (14, 0))
    for machine in (Machine.here(), Machine("win32", "amd64", python=(3, 14)), *oldest):
        assert machine.obstacle is None


@pytest.mark.parametrize(
    ("listing", "build"),
    [
        ("7.0, 580.65.06\n", "cu126"),  # V100
        ("8.6, 581.29\n6.1, 581.29\n", "cu126"),  # A GTX 1080 beside a newer card
        ("8.0, 550.54.15\n", "cu126"),  # A100, with a driver for CUDA 12
        ("7.5, 580.65.06\n", "cu130"),  # T4
        ("12.0, 570.86.10\n", "cu130"),  # RTX 5090, which needs a newer driver
        ("NVIDIA-SMI has failed because it couldn't communicate with the driver.\n", "cu130"),
    ],
)
def test_the_cuda_build_suits_the_cards_and_the_driver(monkeypatch, listing, build):
    answer = subprocess.CompletedProcess([], 0, listing)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: answer)
    assert cuda_build() == build
