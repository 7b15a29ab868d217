import gc
import os

import pytest

# Libraries must not look for cloud credentials while the tests run.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# Importing the package also selects Keras 2, before any test loads TensorFlow.
from rankloom.artifacts.run import Run
from rankloom.cli.main import tune_tensorflow
from rankloom.data.parallel import InProcess

tune_tensorflow()
gc.set_threshold(200_000)  # As the commands do.


def pytest_collection_modifyitems(items):
    """The slow files go first, so that both workers finish at about the same time."""
    items.sort(key=lambda item: item.path.parent.name not in ("pipeline", "tests"))


@pytest.fixture
def without_beam(monkeypatch):
    """Saves Beam's start-up in tests that run the data steps many times over."""
    monkeypatch.setattr(Run, "workers", InProcess())
