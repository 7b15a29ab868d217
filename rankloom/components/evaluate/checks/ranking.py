"""`ranking`: the score orders requests no worse than the live one, or trades on purpose."""

from collections.abc import Iterator, Mapping

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.aims import ScoreAims, influence
from rankloom.components.evaluate.evidence import TODAYS_TABLES, Evidence
from rankloom.config.root import Config
from rankloom.metrics.estimates import Measure
from rankloom.models.heads import head_of

LEAST_INFLUENCE = 0.05
SMALL_LOSS, LARGE_LOSS, LEAST_RETURN = 0.02, 0.1, 0.1


def check(evidence: Evidence) -> Iterator[Check]:
    if not (comparison := evidence.comparison):
        return
    config, aims = evidence.config, (comparison.aims, comparison.live_aims)
    against = f"against version {comparison.version}"
    yield from check_gains(config, evidence.gains, *aims, against)
    if (today := evidence.with_todays_tables) is not evidence.predictions:
        for found in check_gains(config, comparison.gains(today), *aims, against):
            yield found.model_copy(update={"subject": found.subject + TODAYS_TABLES})
    gains = {}
    if config.request_column == comparison.live.manifest.config.request_column:
        for task in evidence.uncompared:
            own, recorded = evidence.metrics[task].ranking, comparison.recorded(task)
            if own and recorded and recorded.ranking:
                gains[task] = own.order.apart_from(recorded.ranking.order)
    yield from check_gains(config, gains, *aims, f"{against}'s recorded figure")


def check_gains(
    config: Config, gains: Mapping[str, Measure], new: ScoreAims, old: ScoreAims, against: str
) -> Iterator[Check]:
    """A clear loss on a task that either score cares for blocks, unless a new formula trades it.

    `gains` are in the order within requests. `against` says over what.
    """

    def wanted(task: str) -> Measure:
        return gains[task].signed(new.rises[task] or old.rises.get(task) or 1)

    def bound(task: str) -> float:
        span = head_of(config.tasks[task].kind).metrics.order_span
        return -config.gate.ranking_tolerance * span / influence(task, new, old, LEAST_INFLUENCE)

    def words(task: str) -> str:
        name = head_of(config.tasks[task].kind).metrics.order_name
        return f"{task}'s {name} within requests changes by {gains[task]:+}"

    cared = [task for task in gains if new.rises[task] or old.rises.get(task)] or list(gains)
    losers = [task for task in cared if wanted(task).high < bound(task)]
    bought = []
    if losers and new.formula != old.formula:
        loss = max(-wanted(task).value for task in losers)
        bought = [words(task) for task in gains if new.rises[task] and _pays(wanted(task), loss)]
        # A task that the live model lacks cannot be compared, and is an aim all the same.
        bought += [f"{task} is new" for task, x in new.rises.items() if x and task not in old.rises]
    if bought:
        lost = "; ".join(words(task) for task in gains if wanted(task).value < 0)
        detail = f"{against}, {lost}. In return, {'; '.join(bought)}"
        yield Check.warning("ranking", "a trade", detail)
    for task in gains:
        detail = f"{against}, {words(task)}; bound {bound(task):.4f}"
        yield Check.of("ranking", task, task in losers and not bought, detail)


def _pays(gain: Measure, loss: float) -> bool:
    """A sparse task's gain is seldom clear. The smaller the loss, the less proof it needs."""
    if loss > LARGE_LOSS:
        return gain.low > 0
    return gain.value > LEAST_RETURN * loss or (loss <= SMALL_LOSS and gain.high > loss)
