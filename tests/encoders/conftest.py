import pytest


@pytest.fixture(scope="module", autouse=True)
def remembered_networks():
    """Here the networks are the subject, so each call runs one."""
