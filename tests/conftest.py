import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests start hundreds of processes. Without bytecode, each would compile Stowage anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Several tests run at once, so threads that spin or collect garbage only take time from another.
for name, value in {"GOGC": "400", "GOMAXPROCS": "1", "OPENBLAS_NUM_THREADS": "1"}.items():
    os.environ.setdefault(name, value)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and test items last for the whole run, so the garbage collector can skip them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public recordings, which is not part of the repository."""
    folder = os.environ.get("STOWAGE_DATA")
    if not folder:
        pytest.skip("STOWAGE_DATA does not name the folder of real-world recordings")
    return Path(folder)
