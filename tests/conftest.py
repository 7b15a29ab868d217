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


@pytest.fixture(autouse=True, scope="session")
def without_beam():
    """Beam is slow to start. It runs where a test names a runner, and in the tests' commands."""
    on_beam = Run.workers.fget
    workers = property(lambda run: on_beam(run) if run.config.beam else InProcess())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "workers", workers)
        yield
