"""Replays logged lists through an exported model: AUC within lists, and off-policy estimates."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rankloom.lists.requests import NO_ROW, PaddedRequests, has_candidates, logged_requests
from rankloom.lists.signatures import REPLAY
from rankloom.metrics.off_policy import (
    PolicyValue,
    Replay,
    per_slot_estimates,
    whole_list_estimates,
)
from rankloom.rows.columns import is_shown, label_column, mask_column
from rankloom.serving.description import Input
from rankloom.serving.session import LoadedModel


class Replayed(NamedTuple):
    """Over [lists, slots]."""

    logged: np.ndarray
    """The row that was shown, or NO_ROW."""
    chosen: np.ndarray
    """The row that the model would have shown, after the logged ones before it."""
    logged_click: np.ndarray
    chosen_click: np.ndarray
    pointwise_click: np.ndarray
    """On the logged row, as `rank` predicts it."""


def replay_lists(
    model: LoadedModel, inputs: Mapping[str, Input], rows: pa.Table, length: int
) -> Replayed:
    slot_of = np.where(is_shown(rows), rows["_slot"].to_numpy(), NO_ROW)
    lists = np.arange(rows["_number"][-1].as_py() + 1)
    parts = [_replay(model, inputs, r, slot_of, length) for r in logged_requests(rows, lists)]
    return Replayed(*map(np.concatenate, zip(*parts, strict=True)))


def _replay(
    model: LoadedModel,
    inputs: Mapping[str, Input],
    requests: PaddedRequests,
    slot_of: np.ndarray,
    length: int,
) -> Replayed:
    offered = requests.candidates != NO_ROW
    slot = np.where(offered, slot_of[requests.candidates], NO_ROW)
    request, column = np.nonzero((slot >= 0) & (slot < length))
    logged = np.full([len(slot), length], NO_ROW, np.int32)
    logged[request, slot[request, column]] = column
    outputs = model.run(REPLAY, requests.inputs(inputs) | {"logged_slots": logged})

    def pointwise(slots: np.ndarray) -> np.ndarray:
        return np.take_along_axis(outputs["click"], slots, axis=1)

    if "slots" not in outputs:
        # A ranker fills each slot with the best score that has not been shown yet.
        left = [offered & ((slot < 0) | (slot >= place)) for place in range(length)]
        slots = np.stack([np.where(x, outputs["score"], -np.inf).argmax(1) for x in left], axis=1)
        outputs |= {
            "slots": slots,
            "logged_click": pointwise(logged),
            "own_click": pointwise(slots),
        }
    return Replayed(
        requests.rows_at(logged),
        requests.rows_at(outputs["slots"]),
        outputs["logged_click"],
        outputs["own_click"],
        pointwise(logged),
    )


def logged_clicks(rows: pa.Table, replayed: Replayed) -> tuple[np.ndarray, np.ndarray]:
    """The click in each slot, and whether it is known."""
    click = rows[label_column("click")].fill_null(0).to_numpy()[replayed.logged]
    known = rows[mask_column("click")].fill_null(False).to_numpy()[replayed.logged]
    return click, known & (replayed.logged != NO_ROW)


def off_policy_estimates(
    rows: pa.Table, replayed: Replayed
) -> tuple[list[PolicyValue], np.ndarray]:
    """Of the model's greedy lists; and which lists had the candidates, propensities and clicks."""
    shown = replayed.logged != NO_ROW
    if "_propensity" not in rows.column_names:
        return [], np.zeros(len(shown), bool)
    click, known = logged_clicks(rows, replayed)
    propensity = rows["_propensity"].to_numpy()[replayed.logged]
    usable = has_candidates(rows)[rows["_number"].to_numpy()[replayed.logged[:, 0]]]
    usable &= ((known & np.isfinite(propensity)) == shown).all(axis=1)
    weight = (replayed.chosen == replayed.logged) / np.where(shown, propensity, 1)
    arrays = (shown, click, weight, replayed.logged_click, replayed.chosen_click)
    replay = Replay(*(array[usable] for array in arrays))
    return per_slot_estimates(replay) + whole_list_estimates(replay) if usable.any() else [], usable
