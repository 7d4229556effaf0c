"""Fetching an encoder's published weights, once, and saying what to do when that fails."""

from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.constants import HF_HUB_ETAG_TIMEOUT
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError

from engine.encoders.cache import cache_folder
from engine.encoders.table import HubFile, WebFile
from engine.errors import SlideScoutError
from engine.files import replacing
from engine.notes import Remedy

_TIMEOUT_SECONDS = 20


def fetch_weights(name: str, source: HubFile | WebFile) -> Path:
    """Find the weights of encoder `name`, touching the network only if they are not cached."""
    if isinstance(source, WebFile):
        return _from_web(name, source.url)
    try:
        return _from_hub(source)
    except GatedRepoError as error:
        raise SlideScoutError(
            f"{name}: its weights are gated. Ask for access at {source.page}, then run "
            "`hf auth login` or set HF_TOKEN; or get a copy.",
            Remedy.GIVE_WEIGHTS,
        ) from error
    except Exception as error:  # The hub's client lets its HTTP library's own errors through.
        raise unreachable(name, source.page) from error


def unreachable(name: str, place: str) -> SlideScoutError:
    """Word a failed download."""
    return SlideScoutError(
        f"{name}: its weights are not cached and could not be downloaded. Check the network, "
        f"copy the model cache from a machine that has it, or fetch them there from {place}.",
        Remedy.GIVE_WEIGHTS,
    )


def _from_hub(source: HubFile) -> Path:
    safe, pickled = names = ("model.safetensors", "pytorch_model.bin")
    for name in names:
        if isinstance(cached := try_to_load_from_cache(source.repository, name), str):
            return Path(cached)
    try:
        # A download retries a dead network for half a minute; this question fails at once.
        get_hf_file_metadata(hf_hub_url(source.repository, safe), timeout=HF_HUB_ETAG_TIMEOUT)
    except EntryNotFoundError:
        return Path(hf_hub_download(source.repository, pickled))
    return Path(hf_hub_download(source.repository, safe))


def _from_web(name: str, url: str) -> Path:
    path = cache_folder() / "weights" / url.rsplit("/", 1)[1]
    if path.is_file():
        return path
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as reply, replacing(path) as partial:
            partial.write_bytes(reply.read())  # Raises if the download is cut short.
    except (OSError, HTTPException) as error:
        raise unreachable(name, url) from error
    return path
