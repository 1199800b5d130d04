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


@pytest.fixture(scope="session", autouse=True)
def no_imported_models(tmp_path_factory):
    """Keeps the developer's own imported models out of every test, and of its child processes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HABITUS_MODELS_DIR", str(tmp_path_factory.mktemp("no-models")))
        yield


@pytest.fixture(scope="session")
def builtin():
    from models.builtin.bundle import BuiltinModels

    return BuiltinModels()


@pytest.fixture(scope="session")
def abdomen(data):
    """The real abdominal CT as a volume. Neither training nor calibration has seen its patient."""
    from service.imaging.files import find_files, read_instances
    from service.imaging.stacks import build_stack
    from service.imaging.volume import Volume

    return Volume(build_stack(read_instances(find_files([data / "series" / "abdomen-ct"]))[0]))
