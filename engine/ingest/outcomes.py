"""Reporting and remembering the files that could not be added."""

from collections.abc import Sequence
from pathlib import Path

from engine.errors import SlideScoutError
from engine.records.slides import Failure, FileResult
from engine.store.folder import Store


def failed(path: Path, error: Exception) -> FileResult:
    """A file's result for an error of any kind, as one line that names the file."""
    cause = " ".join(str(error).split())
    if not isinstance(error, SlideScoutError):
        cause = f"{path}: {type(error).__name__}: {cause}. Check the file and index it again."
    return FileResult(_storable(str(path)), None, "failed", error=_storable(cause))


def record_outcomes(store: Store, results: Sequence[FileResult]) -> None:
    """Remember these failures, and forget those of files that are now added or gone."""
    added = {result.path for result in results if not result.error}
    store.catalog.record_failures(
        (Failure(result.path, result.error) for result in results if result.error),
        mended=[
            failure.path
            for failure in store.catalog.failures()
            if failure.path in added or not Path(failure.path).exists()
        ],
    )


def require_storable_name(path: Path) -> None:
    """Refuse a name whose bytes are not UTF-8, which the catalog cannot hold."""
    if _storable(str(path)) != str(path):
        raise SlideScoutError(f"{path}: its name is not valid UTF-8. Rename the file or folder.")


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
