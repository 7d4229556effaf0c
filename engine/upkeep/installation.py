"""Checking that what SlideScout runs on is there and works."""

import platform
import re
from collections.abc import Callable, Iterator
from importlib import metadata

from engine.encoders.device import describe_device
from engine.encoders.loading import load_dense_encoder
from engine.encoders.table import DEFAULT_ENCODER, ENCODERS
from engine.errors import SlideScoutError
from engine.index.status import describe_faiss
from engine.pytorch import torch_is_pending
from engine.records.findings import Finding
from engine.upkeep.doctor import restore_catalog
from engine.upkeep.gpus import check_gpus


def check_installation() -> Iterator[Finding]:
    """Whether each thing that SlideScout runs on is there and works."""
    checks: dict[str, Callable[[], str]] = {
        "Python": lambda: f"{platform.python_version()} on {platform.system()}",
        "OpenSlide": _openslide,
        "FAISS": _faiss,
        "PyTorch": _pytorch,
        "Device": describe_device,
        "Encoder": lambda: f"{DEFAULT_ENCODER}, {load_dense_encoder(DEFAULT_ENCODER).width} values",
    }
    for name, check in checks.items():
        try:
            yield Finding(name, "ok", check())
        except SlideScoutError as error:
            yield Finding(name, "problem", str(error))
        except (ImportError, OSError) as error:
            yield Finding(name, "problem", f"{error}. Install SlideScout again.")
    yield from check_gpus()


def _pytorch() -> str:
    return "Fetched when first needed" if torch_is_pending() else metadata.version("torch")


def _openslide() -> str:
    import openslide

    return str(openslide.__library_version__)


def _faiss() -> str:
    # By name: asking which packages own `faiss` reads the list of every installed file.
    names = {package.name for package in metadata.distributions()}
    wheels = sorted(name for name in names if re.match(r"faiss($|[-_][cg]pu)", str(name)))
    if len(wheels) > 1:
        raise SlideScoutError(
            f"{' and '.join(wheels)} overwrite each other. Uninstall both, then install one."
        )
    return describe_faiss()


class Upkeep:
    """`Archive.upkeep`: what needs no open archive, and so works when none will open."""

    encoders = tuple(ENCODERS)
    device = staticmethod(describe_device)
    check_installation = staticmethod(check_installation)
    restore_catalog = staticmethod(restore_catalog)
