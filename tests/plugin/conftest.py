import pytest


@pytest.fixture(autouse=True)
def started(core):
    """Every test here needs QGIS, or is skipped."""
