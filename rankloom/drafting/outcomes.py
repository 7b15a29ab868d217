"""Guesses which columns are outcomes: a few become tasks, and none may be a feature."""

import numpy as np
import pyarrow.compute as pc

from rankloom.data.arrays import coarse_codes
from rankloom.data.sql import sql_name
from rankloom.drafting import names
from rankloom.drafting.draft import Draft
from rankloom.drafting.samples import Sample
from rankloom.errors import InputError
from rankloom.metrics.leaks import lone_power

MAX_TASKS = 4
MIN_POSITIVES = 200
SUSPECT_AUC = 0.9
NEARLY_ALL = 0.99


def guess_tasks(log: Sample, draft: Draft) -> dict[str, np.ndarray]:
    """Returns each task's labels by column, the main one first."""
    flags = {
        name: log.numbers(name).fill_null(0).to_numpy()
        for name in log.table.column_names
        if set(pc.unique(log.table[name]).drop_null()[:3].to_pylist()) == {"0", "1"}
    }
    if not flags:
        raise InputError(
            "No column of the logs holds just 0 and 1, or true and false, to be a label."
        )
    outcomes = [name for name in flags if names.mentions(name, names.OUTCOME_WORDS)] or list(flags)[
        -1:
    ]
    outcomes.sort(
        key=lambda name: (not names.mentions(name, names.CLICK_WORDS), -flags[name].sum())
    )
    main = outcomes[0]
    labels: dict[str, np.ndarray] = {}
    for name in outcomes:
        task_name, positives = names.task_name(name), flags[name].sum()
        is_rare = positives * log.rows / len(log.table) < MIN_POSITIVES
        if name != main and (is_rare or len(labels) == MAX_TASKS or task_name in draft.tasks):
            draft.left_out[name] = "an outcome that could be one more task"
            continue
        task: dict[str, object] = {"label": sql_name(name)}
        inside = flags[name][flags[main] == 1]
        if name != main and inside.sum() >= NEARLY_ALL * positives and not inside.all():
            task |= {"space": f"{sql_name(main)} = 1", "parents": [names.task_name(main)]}
        draft.tasks[task_name], labels[name] = task, flags[name]
    return labels


def outcome_reason(log: Sample, name: str, labels: dict[str, np.ndarray]) -> str | None:
    if names.mentions(name, names.OUTCOME_WORDS):
        return "named like an outcome, so probably not known before the impression"
    if names.mentions(name, names.POLICY_WORDS):
        return "named like the logging policy's own output"
    is_number = log.types[name] in ("integer", "number")
    codes = coarse_codes(log.numbers(name) if is_number else log.table[name])
    for label, values in labels.items():
        usual = np.bincount(codes[values == 0]).argmax()
        with_label = values[codes != usual]
        if len(with_label) >= 20 and with_label.mean() >= NEARLY_ALL > values.mean():
            return f"has a value only after {label}, so it is an outcome"
        power = lone_power(codes, values, is_binary=True)
        if power and power.value >= SUSPECT_AUC:
            return f"alone gives {label} {power}, so it is probably an outcome"
    return None
