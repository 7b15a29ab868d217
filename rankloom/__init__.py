"""Rankloom: raw logs and one YAML file in, a gated SavedModel out."""

import os

__version__ = "0.1.0"

# Read once, when TensorFlow loads. TFRS and TFX need Keras 2.
os.environ["TF_USE_LEGACY_KERAS"] = "1"
