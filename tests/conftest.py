import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"needs real files: set {variable} to the folder that holds them")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_data():
    return _folder("PUZZLEBOX_DATA")


@pytest.fixture(scope="session")
def real_formats():
    return _folder("PUZZLEBOX_FORMATS")
