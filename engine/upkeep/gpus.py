"""Running each GPU path on a small input, against the CPU's answer."""

from collections.abc import Callable, Iterable, Iterator

from engine.encoders.device import choose_device, idle_card
from engine.errors import SlideScoutError
from engine.hardware import DEVICE_VARIABLE, Trial
from engine.index import gpu
from engine.index.isolation import uses_faiss
from engine.records.findings import Finding

_SEARCHED_ROWS = 250_000
_REMEDY = f"Update the driver and restart the computer, or set {DEVICE_VARIABLE}=cpu."


def check_gpus() -> Iterator[Finding]:
    """One finding for each path; none on a machine without a GPU."""
    if message := idle_card():
        yield Finding("GPU", "problem", message)
    yield from _findings("Encoding", _encoder_trials)
    yield from _findings("FAISS", _search_trials)


def _findings(subject: str, trials: Callable[[], Iterable[Trial]]) -> Iterator[Finding]:
    try:
        yield from map(_finding, trials())
    except SlideScoutError as error:
        yield Finding("GPU", "problem", str(error))
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        yield Finding("GPU", "problem", f"{subject} failed on the card ({cause}). {_REMEDY}")


def _finding(trial: Trial) -> Finding:
    check, agreement = f"GPU, {trial.work}", f"Agreement with the CPU is {trial.agreement:.4f}"
    if trial.passed:
        return Finding(check, "ok", f"{agreement}, at {trial.speed_up:.1f} times its speed.")
    return Finding(check, "problem", f"{agreement}, and must be {trial.least_agreement}. {_REMEDY}")


def _encoder_trials() -> Iterator[Trial]:
    if (device := choose_device()) != "cpu":
        from engine.encoders.gpu_trials import encoder_trials  # Imports torch.

        yield from encoder_trials(device)


@uses_faiss
def _search_trials() -> list[Trial]:
    if gpu.CARD.failure:
        raise RuntimeError(gpu.CARD.failure)
    return gpu.CARD.run_trials(_SEARCHED_ROWS) if gpu.CARD.possible else []
