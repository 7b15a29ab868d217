"""A trained model's dense weights as constants of the graph."""

import tensorflow as tf

from rankloom.internals import replace_with_constant
from rankloom.models.learner import Learner


def freeze(model: Learner) -> None:
    """Leaves the table and users' own layers as they are. The model cannot be trained afterwards.

    The server then works out once, as it loads, whatever depends on weights alone, and oneDNN
    keeps each kernel in its own layout.
    """
    ours = [layer for layer in model.submodules if type(layer).__module__.startswith("rankloom.")]
    for layer in ours:
        for name, value in vars(layer).items():
            if isinstance(value, tf.Variable) and value.trainable and value is not model.table:
                replace_with_constant(layer, name)
