"""One LightGBM model per binary task. Takes ARRAYS.npz and SEEDS; prints each seed's test AUCs."""

import functools
import json
import sys

import lightgbm
import numpy as np

from benchmarks.peers.tuning import Arrays, Fit, aucs_on_test, of_kind, tuned_fits

# Trees overfit on ids with thousands of values, so the search may leave those out.
GRID = {"num_leaves": [8, 31], "most_ids": [100, np.inf]}
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "min_data_in_leaf": 100,
    "lambda_l2": 10,
    "feature_fraction": 0.5,
    "verbosity": -1,
}


def fit(arrays: Arrays, task: str, seed: int, num_leaves: int, most_ids: float) -> Fit:
    ids = [codes for codes in of_kind(arrays, "id").values() if codes.max() <= most_ids]
    has_tag = [
        (tags == tag).any(axis=1)
        for tags in of_kind(arrays, "tags").values()
        for tag in range(tags.max() + 1)
    ]
    features = np.column_stack([*ids, *has_tag, *of_kind(arrays, "number").values()])
    labels = arrays[f"binary:{task}"]

    def dataset(split: str) -> lightgbm.Dataset:
        rows = (arrays["split"] == split) & ~np.isnan(labels)
        categories = list(range(len(ids)))
        return lightgbm.Dataset(features[rows], labels[rows], categorical_feature=categories)

    model = lightgbm.train(
        SETTINGS | {"num_leaves": num_leaves, "seed": seed},
        dataset("train"),
        num_boost_round=2000,
        valid_sets=[dataset("validation")],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return Fit(model.best_score["valid_0"]["binary_logloss"], {task: model.predict(features)})


def main(arrays: Arrays, seeds: int) -> None:
    aucs = [{} for _ in range(seeds)]
    for task in of_kind(arrays, "binary"):
        for seed, found in enumerate(tuned_fits(functools.partial(fit, arrays, task), GRID, seeds)):
            aucs[seed] |= aucs_on_test(arrays, found)
    print(json.dumps(aucs))


if __name__ == "__main__":
    main(dict(np.load(sys.argv[1])), int(sys.argv[2]))
