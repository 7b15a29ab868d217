import pytest
import tensorflow as tf


@pytest.fixture(autouse=True, scope="module")
def without_grappler():
    """Optimising a toy model's training graph takes longer than running it.

    Exports, the tests' commands and the other folders' tests are still optimised.
    """
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
