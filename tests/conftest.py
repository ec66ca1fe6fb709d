import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Tests marked `realdata` fail, rather than skip, without it."""
    folder = Path(os.environ.get("HIERQ_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    assert folder.is_dir(), f"No real data in {folder}: set HIERQ_TEST_DATA."
    return folder


@pytest.fixture(scope="session")
def cases():
    """The folder of small simulated inputs."""
    return Path(__file__).with_name("cases")
