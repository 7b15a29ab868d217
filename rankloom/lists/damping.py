"""Keeps a list model's nightly update small, so that channel shares stay steady."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rankloom.models.hrl.model import HrlRec
from rankloom.models.learner import Learner
from rankloom.models.optimiser import Optimiser

LIST_WARM_EPOCHS = 2


@contextmanager
def damped(model: Learner, optimiser: Optimiser, is_update: bool = True) -> Iterator[None]:
    """Of the way that HRL-Rec's weights move inside the block, keeps `update_step`.

    A day's noise shifts the logits of whole channels, and a greedy list magnifies that. An
    embedding keeps at least the share of its evidence that is new, so new items are learned fully.
    """
    if not (is_update and isinstance(model, HrlRec)):
        yield
        return
    starts = [weight.numpy() for weight in model.trainable_weights]
    before = optimiser.table_state.numpy().sum(axis=1, keepdims=True)
    yield
    after = optimiser.table_state.numpy().sum(axis=1, keepdims=True)
    # The least sum is that of a row which had never been trained.
    new_share = (after - before) / np.maximum(after - before.min(), np.finfo(np.float32).tiny)
    step = model.settings.update_step
    for weight, start in zip(model.trainable_weights, starts, strict=True):
        kept = np.maximum(new_share, step) if weight is model.table else step
        weight.assign(start + kept * (weight.numpy() - start))
