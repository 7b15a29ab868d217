"""Other libraries to measure against. They run in a virtual environment of their own."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # DeepCTR's export does not load when made with Keras 3.
