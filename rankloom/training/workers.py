"""Training on several machines, as the environment variable TF_CONFIG describes them."""

import contextlib
import functools
from typing import NamedTuple

import tensorflow as tf

from rankloom.training.batches import Worker


class Cluster(NamedTuple):
    strategy: tf.distribute.Strategy
    worker: Worker

    @property
    def is_chief(self) -> bool:
        """Whether this process is the one that writes the results."""
        return self.worker.number == 0

    def scope(self) -> contextlib.AbstractContextManager:
        """A model that all workers train together is built inside this."""
        return self.strategy.scope() if self.worker.of > 1 else contextlib.nullcontext()


@functools.cache
def cluster() -> Cluster:
    """Joins the other workers, if there are any. It must run before any TensorFlow op."""
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    jobs = resolver.cluster_spec().as_dict()
    members = [(job, n) for job in ("chief", "worker") for n in range(len(jobs.get(job, ())))]
    if len(members) < 2:
        return Cluster(tf.distribute.get_strategy(), Worker())
    number = members.index((resolver.task_type, resolver.task_id))
    return Cluster(tf.distribute.MultiWorkerMirroredStrategy(), Worker(number, len(members)))
