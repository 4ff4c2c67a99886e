import os
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared_data():
    """The real public data, which its licences keep out of the repository."""
    folder = Path(os.environ.get("RADTRACK_TEST_DATA") or ROOT.parent / "shared" / "data").resolve()
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"No test data at {folder}. Set RADTRACK_TEST_DATA.")
    return folder
