"""Where things are, in a checkout and in an installed package."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent


def default_archive() -> Path:
    """The archive that commands use unless they are given another."""
    return _data_folder() / "archive"


def demo_archive() -> Path:
    """The generated cohort's own archive."""
    return _data_folder() / "demo"


def app_folder() -> Path:
    """The folder that holds app.py and pages/."""
    return _PACKAGE if _is_installed() else _PACKAGE.parent


def _data_folder() -> Path:
    if home := os.environ.get("SLIDESCOUT_HOME"):
        return Path(home).expanduser().resolve()
    if _is_installed():
        return platformdirs.user_data_path("slidescout", appauthor=False)
    return _PACKAGE.parent / "data"


def _is_installed() -> bool:
    # The wheel carries the app inside the package; a checkout keeps it beside the package.
    return (_PACKAGE / "app.py").is_file()
