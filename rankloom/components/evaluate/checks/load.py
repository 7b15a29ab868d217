"""`load`: the export loads as TF Serving loads it. This cannot be overridden."""

from collections.abc import Iterator

import tensorflow as tf

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import Evidence


def check(evidence: Evidence) -> Iterator[Check]:
    try:
        evidence.served.model.warm_up()
    except tf.errors.OpError as error:
        yield Check.of("load", "export", True, f"a warm-up request failed: {error.message[:300]}")
    else:
        detail = "it loads in a v1 Session and answers its warm-up requests"
        yield Check.of("load", "export", False, detail)
