import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans and labels."""
    folder = os.environ.get("HABITUS_TEST_DATA")
    if not folder:
        pytest.skip("set HABITUS_TEST_DATA to the folder of real scans")
    return Path(folder).resolve()
