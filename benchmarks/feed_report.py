"""Tables and plots of the studies. Figures are by study, row and name, with one value a seed."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from rankloom.console import say

CLICKS = "clicks per list"
POLICIES = (
    *("Random", "Logging policy", "PLE", "PLE, re-ranked", "DQN", "Item agent alone"),
    *("HRL-Rec, cosine choice", "HRL-Rec", "HRL-Rec's first-slot scores, sorted"),
    *("HRL-Rec's first-slot scores, re-ranked", "Greedy oracle"),
)
LOOPS = ("HRL-Rec", "DQN", "PLE")
HELD_OUT, GREED_LOSES = ("tolerant", "restless", "six_channels"), ("clickbait", "primer")
NO_LOOKAHEAD = "HRL-Rec, not looking ahead"


def interval(values: Iterable) -> tuple[np.ndarray, np.ndarray]:
    """The mean over seeds, and half its 95% t interval."""
    values = np.array(values)
    return values.mean(axis=0), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values, axis=0)


def change(row: dict, base: dict, name: str = CLICKS) -> tuple[np.ndarray, np.ndarray]:
    """In percent, paired by seed: the seeds' worlds differ far more than the policies do."""
    return interval(100 * (np.divide(row[name], base[name]) - 1))


def _percent(mean: float, margin: float) -> str:
    return f"{mean:+.1f}% ± {margin:.1f}"


def _table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        say(f"| {' | '.join(row)} |")
    say("")


def report(results: dict, images: Path) -> None:
    main, ablations = results["default"], results["ablations"]
    names = list(main["PLE"])
    _table(
        ["Policy", *names, "clicks against PLE"],
        (
            [
                policy,
                *(f"{np.mean(main[policy][name]):.3g}" for name in names),
                _percent(*change(main[policy], main["PLE"])),
            ]
            for policy in POLICIES
        ),
    )
    comparisons = [("PLE", CLICKS), ("PLE", "tags per user"), ("PLE, re-ranked", CLICKS)]
    comparisons.append((NO_LOOKAHEAD, CLICKS))
    _table(
        ["Setting", *(f"{name} against {base}" for base, name in comparisons)],
        (
            [setting, *(_percent(*change(rows["HRL-Rec"], rows[b], n)) for b, n in comparisons)]
            for setting, rows in results.items()
            if setting != "ablations"
        ),
    )
    policies = ("PLE", NO_LOOKAHEAD, "Greedy oracle", "HRL-Rec", "Planning oracle")
    _table(
        ["Setting", *policies, "HRL-Rec against the greedy oracle"],
        (
            [
                name,
                *(f"{np.mean(results[name][policy][CLICKS]):.2f}" for policy in policies),
                _percent(*change(results[name]["HRL-Rec"], results[name]["Greedy oracle"])),
            ]
            for name in ("default", *GREED_LOSES)
        ),
    )
    full = ablations["Full model"]
    _table(
        ["Variant", "rescore", "change", "cosine", "change"],
        (
            [name]
            + [
                cell
                for c in full
                for cell in (f"{np.mean(row[c]):.3f}", _percent(*change(row, full, c)))
            ]
            for name, row in ablations.items()
        ),
    )
    rows = []
    for name in LOOPS:
        clicks, moves = (np.array(main[f"{name} loop"][key]) for key in (CLICKS, "share changes"))
        mean, margin = interval(100 * moves.mean(axis=(1, 2)))
        days = [f"{clicks[:, day].mean():.3f}" for day in (0, -1)]
        gain = _percent(*interval(100 * (clicks[:, -1] / clicks[:, 0] - 1)))
        rows.append([name, *days, gain, f"{mean:.1f}% ± {margin:.1f}", f"{moves.max():.1%}"])
    _table(
        ["Model", "clicks, day 1", "clicks, day 7", "gain", "mean share change", "largest"], rows
    )
    images.mkdir(parents=True, exist_ok=True)
    _plot_policies(main, images / "feed_policies.png")
    _plot_loop(main, images / "feed_loop.png")


def _plot_policies(main: dict, path: Path) -> None:
    names = [CLICKS, "CTR", "dwell per user", "tags per user"]
    figure, plots = plt.subplots(1, 4, figsize=(11, 3.6), sharey=True, layout="constrained")
    for plot, name in zip(plots, names, strict=True):
        means, margins = zip(*(change(main[p], main["PLE"], name) for p in POLICIES), strict=True)
        colours = ["C1" if policy == "HRL-Rec" else "C0" for policy in POLICIES]
        plot.barh(POLICIES, means, xerr=margins, color=colours)
        plot.set(title=name, xlabel="% against PLE")
    plots[0].invert_yaxis()
    figure.suptitle("Simulated feed: 3 seeds, 95% intervals")
    figure.savefig(path, dpi=80)


def _plot_loop(main: dict, path: Path) -> None:
    figure, plots = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained")
    for name in LOOPS:
        loop = main[f"{name} loop"]
        days = np.arange(len(loop[CLICKS][0])) + 1
        plots[0].plot(days, np.mean(loop[CLICKS], axis=0), "o-")
        plots[1].plot(days, 100 * np.mean(loop["share changes"], axis=(0, 2)), "o-", label=name)
    plots[0].set(title="Closed loop", xlabel="day", ylabel=CLICKS)
    plots[1].set(title="Channel shares", xlabel="update", ylabel="mean change, %", ylim=0)
    plots[1].legend()
    figure.suptitle("Simulated feed: 3 seeds")
    figure.savefig(path, dpi=80)
