"""Reporting and remembering the files that could not be added."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from engine.errors import SlideScoutError
from engine.files import replacing
from engine.records.slides import Failure, FileResult
from engine.slides.blankness import BlankSlideError
from engine.store.folder import Store, own_files
from engine.store.sweep import delete_path


def failed(path: Path, error: Exception) -> FileResult:
    """A file's result for an error of any kind, as one line that names the file."""
    cause = " ".join(str(error).split())
    if not isinstance(error, SlideScoutError):
        cause = f"{path}: {type(error).__name__}: {cause}. Check the file and index it again."
    return FileResult(_storable(str(path)), None, "failed", error=_storable(cause))


def record_failure(store: Store, path: Path, error: Exception) -> FileResult:
    """Remember a failure at once, with the picture of a slide that is blank."""
    result = failed(path, error)
    store.catalog.record_failures([Failure(result.path, str(result.error))])
    if not isinstance(error, BlankSlideError):
        return result
    picture = store.catalog.failure_picture(str(result.error))
    with replacing(picture) as partial:
        Image.fromarray(error.picture).save(partial, "JPEG", quality=88)
    return replace(result, picture=str(picture))


def record_outcomes(
    store: Store, results: Sequence[FileResult], partly_tried: Collection[str] = ()
) -> None:
    """Let these results replace what is known of their files, and forget files that are gone.

    Files of which some scenes were not tried keep their failures.
    """
    tried = {result.path for result in results} - {*partly_tried}
    store.catalog.record_failures(
        (Failure(result.path, result.error) for result in results if result.error),
        mended=[
            failure.path
            for failure in store.catalog.failures()
            if failure.path in tried or not Path(failure.path).exists()
        ],
    )
    discard_pictures(store)


def discard_pictures(store: Store) -> None:
    """Delete the pictures of failures that have been forgotten."""
    # Listed first, since a picture is written after its failure.
    pictures = [path for path in own_files(store.failure_pictures) if path.suffix == ".jpg"]
    if pictures:
        held = {failure.picture for failure in store.catalog.failures()}
        for path in pictures:
            if str(path) not in held:
                delete_path(path)


def require_storable_name(path: Path) -> None:
    """Refuse a name whose bytes are not UTF-8, which the catalog cannot hold."""
    if _storable(str(path)) != str(path):
        raise SlideScoutError(f"{path}: its name is not valid UTF-8. Rename the file or folder.")


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
