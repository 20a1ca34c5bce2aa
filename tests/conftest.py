import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of the papers' data sets."""
    folder = os.environ.get("HARSANYI_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HARSANYI_DATA names no folder")
    return Path(folder)
