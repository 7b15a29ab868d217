"""One of two processes that train on the rows in the folder that it is given."""

import pathlib
import sys

import numpy as np

from rankloom.config.training import Training
from rankloom.data.tensors import list_chunks
from rankloom.training.fit import fit
from rankloom.training.workers import cluster
from tests.models.rows import make_ranker

folder, training = pathlib.Path(sys.argv[1]), Training(epochs=3, learning_rate=0.005, batch_size=99)
with cluster().scope():
    ranker = make_ranker(training=training, type="shared_bottom")
result = fit(ranker, list_chunks(folder / "train"), list_chunks(folder / "held"), training, folder)
name = "chief" if cluster().is_chief else "other"
np.savez(folder / name, *ranker.get_weights())
(folder / f"{name}.json").write_text(result.epochs[-1].validation.model_dump_json())
