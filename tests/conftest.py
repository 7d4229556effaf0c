from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real public data, which is kept beside the checkout and never committed."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data in ../shared/data is absent")
    return folder
