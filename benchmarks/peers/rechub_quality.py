"""torch-rechub's PLE, with the sizes, losses and stopping rule of Rankloom's default model.

Takes ARRAYS.npz and SEEDS, and prints each seed's test AUCs.
"""

import copy
import functools
import json
import sys

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy, mse_loss
from torch_rechub.basic.features import DenseFeature, SequenceFeature, SparseFeature
from torch_rechub.models.multi_task import PLE

from benchmarks.peers.tuning import Arrays, Fit, aucs_on_test, of_kind, tuned_fits

GRID = {"embed_buckets": [False, True], "weight_decay": [1e-5, 1e-3]}
EMBEDDING_DIM, BUCKETS, BATCH_SIZE, EPOCHS, PATIENCE = 16, 32, 1024, 20, 2
REGRESSION_WEIGHT = 0.25


def encoded(arrays: Arrays, embed_buckets: bool) -> tuple[list, dict[str, torch.Tensor]]:
    """Numbers are scaled, and put in quantile buckets, as Rankloom does it."""
    columns = []
    for name, codes in of_kind(arrays, "id").items():
        columns.append((SparseFeature(f"id:{name}", codes.max() + 1, EMBEDDING_DIM), codes))
    for name, codes in of_kind(arrays, "tags").items():
        feature = SequenceFeature(f"tags:{name}", codes.max() + 2, EMBEDDING_DIM, padding_idx=0)
        columns.append((feature, codes + 1))
    for name, values in of_kind(arrays, "number").items():
        training, is_missing = values[arrays["split"] == "train"], np.isnan(values)
        low, centre, high = np.nanquantile(training, [0.16, 0.5, 0.84])
        scaled = np.arcsinh((values - centre) / ((high - low) / 2 or np.nanstd(training) or 1))
        columns.append((DenseFeature(name), np.nan_to_num(scaled).astype(np.float32)))
        if embed_buckets:
            edges = np.nanquantile(training, np.arange(1, BUCKETS) / BUCKETS)
            buckets = np.where(is_missing, 0, np.searchsorted(edges, values) + 1)
            columns.append((SparseFeature(f"bucket:{name}", BUCKETS + 1, EMBEDDING_DIM), buckets))
        else:
            columns.append((DenseFeature(f"missing:{name}"), is_missing))
    return [feature for feature, _ in columns], {f.name: torch.tensor(v) for f, v in columns}


def targets(arrays: Arrays) -> tuple[list[str], torch.Tensor]:
    """The tasks' kinds and labels, the binary ones first. A regression's are standardised."""
    binary, real = list(of_kind(arrays, "binary").values()), []
    for labels in of_kind(arrays, "regression").values():
        training = labels[arrays["split"] == "train"]
        real.append((labels - np.nanmean(training)) / np.nanstd(training))
    kinds = ["classification"] * len(binary) + ["regression"] * len(real)
    return kinds, torch.tensor(np.column_stack([*binary, *real]))


def loss_of(kinds: list[str], predictions: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    total = 0
    for kind, predicted, label in zip(kinds, predictions.T, labels.T, strict=True):
        if (space := ~label.isnan()).any():
            pair = predicted[space], label[space]
            is_real = kind == "regression"
            total += REGRESSION_WEIGHT * mse_loss(*pair) if is_real else binary_cross_entropy(*pair)
    return total


def fit(arrays: Arrays, seed: int, embed_buckets: bool, weight_decay: float) -> Fit:
    torch.manual_seed(seed)
    (features, inputs), (kinds, labels) = encoded(arrays, embed_buckets), targets(arrays)
    model = PLE(features, kinds, 2, 1, 2, {"dims": [128]}, [{"dims": [64]}] * len(kinds))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, weight_decay=weight_decay)
    training, validation = (
        torch.tensor(np.flatnonzero(arrays["split"] == split)) for split in ("train", "validation")
    )

    def outputs(rows: torch.Tensor) -> torch.Tensor:
        return model({name: values[rows] for name, values in inputs.items()})

    @torch.no_grad()
    def predict(rows: torch.Tensor) -> torch.Tensor:
        model.eval()
        return torch.cat([outputs(batch) for batch in rows.split(BATCH_SIZE)])

    losses = []
    for epoch in range(EPOCHS):
        model.train()
        for batch in training[torch.randperm(len(training))].split(BATCH_SIZE):
            optimiser.zero_grad()
            loss_of(kinds, outputs(batch), labels[batch]).backward()
            optimiser.step()
        losses.append(loss_of(kinds, predict(validation), labels[validation]).item())
        if np.argmin(losses) == epoch:
            best_weights = copy.deepcopy(model.state_dict())
        elif epoch - np.argmin(losses) == PATIENCE:
            break
    model.load_state_dict(best_weights)
    predictions = predict(torch.arange(len(labels))).numpy().T
    return Fit(min(losses), dict(zip(of_kind(arrays, "binary"), predictions, strict=False)))


def main(arrays: Arrays, seeds: int) -> None:
    torch.set_flush_denormal(True)  # Weight decay leaves tiny weights, which slow a CPU down.
    fits = tuned_fits(functools.partial(fit, arrays), GRID, seeds)
    print(json.dumps([aucs_on_test(arrays, found) for found in fits]))


if __name__ == "__main__":
    main(dict(np.load(sys.argv[1])), int(sys.argv[2]))
