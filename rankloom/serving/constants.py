"""A trained model's dense weights as constants of the graph."""

import tensorflow as tf

from rankloom.models.learner import Learner


def freeze(model: Learner) -> list[tf.Variable]:
    """Returns the variables that are left: the table, and those of users' own layers.

    The server then works out once, as it loads, whatever depends on weights alone, and oneDNN
    keeps each kernel in its own layout. The model cannot be trained afterwards.
    """
    frozen = set()
    for layer in model.submodules:
        if type(layer).__module__.startswith("rankloom."):
            for name, weight in vars(layer).items():
                if (
                    isinstance(weight, tf.Variable)
                    and weight.trainable
                    and weight is not model.table
                ):
                    vars(layer)[name] = tf.constant(weight.numpy())
                    frozen.add(weight.ref())
    return [weight for weight in model.weights if weight.ref() not in frozen]
