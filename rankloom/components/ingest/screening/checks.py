"""Checks of one day against a baseline of other days. They need no model.

Each bound follows how much the baseline's own days differ, so that noisy logs raise no alarms.
"""

import functools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rankloom.components.ingest.screening import patterns
from rankloom.components.ingest.screening.profile import LabelStats, Watched
from rankloom.components.ingest.screening.profiles import Profiles
from rankloom.config.root import Config
from rankloom.data.periods import STRAY_VOLUME, Period
from rankloom.models.heads import head_of
from rankloom.rows.maturity import maturities

ERRORS = 3
"""A measure must be this many standard errors past its bound."""
PATTERN_DAYS = 7
PATTERN_ROWS = 100
"""Fewer, or fewer of the rarer class, show no pattern."""
DUPLICATES_JUMP, MOST_USUAL_DUPLICATES = 0.15, 0.2
MISSING_JUMP = 0.5
OUTLIER_FACTOR = 100
STRONG_SIGNAL = 0.7
"""A column is watched for a collapse if its labels' pattern is this share of the strongest."""
LEAK_JUMP, LEAK_FACTOR = 0.15, 3
SURGE_SHARE = 0.02
MOST_HUMAN_RATE = 0.9
MOST_ALIKE_ROWS = 50
"""One user's rows are alike, so they count as one draw. So many count as one in any case."""
BY_CHANCE = 1e-4
Days = Sequence[Period]


class Fault(NamedTuple):
    name: str
    detail: str
    can_last: bool = True
    """Whether a healthy feed could have changed so for good."""
    task: str | None = None
    may_be_table: bool = False
    """Whether a side table could be at fault, in place of the day."""
    column: str | None = None


class DayChecks:
    def __init__(
        self,
        config: Config,
        watched: Sequence[Watched],
        profiles: Profiles,
        last_day: Period,
    ) -> None:
        self._config, self._gate, self._watched = config, config.gate, watched
        self._profiles, self._last_day = profiles, last_day
        self._maturities = maturities(config)
        self._pattern = functools.cache(self._compare)
        self._shares = functools.cache(self._column_shares)

    def faults(self, day: Period, baseline: Days, is_suspect: bool = False) -> list[Fault]:
        """`baseline` is in order of nearness to the day. A suspect's pattern gets no margin."""
        return [*self._volume(day, baseline), *self.faults_of_content(day, baseline, is_suspect)]

    def faults_of_content(
        self, day: Period, baseline: Days, is_suspect: bool = False
    ) -> list[Fault]:
        found = list(self._duplicates(day, baseline))
        for number, task in enumerate(self._config.tasks):
            found += self._label_rate(day, baseline, number, task)
        found += self._schema(day, baseline)
        if usual := self._usual_patterns(baseline):
            pattern = self._pattern(day, _sorted(baseline[:PATTERN_DAYS]))
            found += self._drift(day, baseline, pattern, usual)
            for number, task in enumerate(self._config.tasks):
                found += self._surge(day, pattern, usual, number, task)
                if not self._is_rare(day, number, task):
                    found += self._collapse(pattern, usual, number, task, is_suspect)
                    found += self._leak(pattern, usual, number, task)
        return found

    def is_learnable(self, days: Days, task: str) -> bool:
        """Whether the labels of the last day follow a pattern that the others show."""
        pattern = self._pattern(days[-1], _sorted(days[:-1]))
        evidence = (pattern.correlation / pattern.error)[:, list(self._config.tasks).index(task)]
        return bool(evidence.max() > ERRORS + 1)

    def _is_rare(self, day: Period, number: int, task: str) -> bool:
        labels = self._profiles[day].labels[number]
        share = min(labels.mean, 1 - labels.mean) if self._has_positives(task) else 1
        return labels.rows * share < PATTERN_ROWS

    def _draws(self, day: Period) -> float:
        """How many independent observations its rows are."""
        profile, names = self._profiles[day], [column.name for column in self._watched]
        if self._config.data.user not in names:
            return max(profile.shown, 1)
        users = np.count_nonzero(profile.tokens.columns == names.index(self._config.data.user))
        return max(float(users), profile.shown / MOST_ALIKE_ROWS, 1)

    def _beyond_chance(self, day: Period, jump: float) -> float:
        """A jump in a share of the rows, widened where a few visits could make it."""
        return max(jump, ERRORS * 0.5 / math.sqrt(self._draws(day)))

    def _has_positives(self, task: str) -> bool:
        return head_of(self._config.tasks[task].kind).has_positives

    def _compare(self, day: Period, others: Days) -> patterns.Pattern:
        against = [self._profiles[other] for other in others]
        return patterns.compare_days(self._profiles[day], against, len(self._watched))

    def _usual_patterns(self, baseline: Days) -> list[patterns.Pattern]:
        """Of the nearest days of the baseline, each against those before it."""
        earlier = {day: sorted(other for other in baseline if other < day) for day in baseline}
        nearest = [day for day in baseline if earlier[day]][:5]
        return [self._pattern(day, tuple(earlier[day][-PATTERN_DAYS:])) for day in nearest]

    def _volume(self, day: Period, baseline: Days) -> Iterator[Fault]:
        split = self._config.data.split
        if split.test or split.validation:  # Days in files of their own have any size.
            return
        sizes = {other: max(self._profiles[other].shown, 1) for other in baseline}
        usual, rows = statistics.median_low(sizes.values()), self._profiles[day].shown
        share = min(self._gate.volume, math.exp(-ERRORS * spread(np.log(list(sizes.values())))))
        same_weekday = [size for other, size in sizes.items() if day.is_same_weekday(other)]
        if rows < (bound := share * min([usual, *same_weekday])):
            detail = f"{rows:,} rows; bound {bound:,.0f}; a usual day has {usual:,}"
            yield Fault("volume", detail, can_last=rows >= STRAY_VOLUME * usual)

    def _duplicates(self, day: Period, baseline: Days) -> Iterator[Fault]:
        usual = np.median([self._profiles[other].repeated for other in baseline], axis=0)
        jump = self._beyond_chance(day, DUPLICATES_JUMP)
        for share, before in zip(self._profiles[day].repeated, usual, strict=True):
            # Where many rows are alike by chance, their share just follows the volume.
            if before <= MOST_USUAL_DUPLICATES and share > (bound := before + jump):
                detail = (
                    f"{share:.0%} of the rows repeat another; bound {bound:.0%}; usually "
                    f"{before:.0%}. Was a file delivered twice?"
                )
                yield Fault("duplicates", detail, can_last=False)
                return

    def _label_rate(self, day: Period, baseline: Days, number: int, task: str) -> Iterator[Fault]:
        profile, others = self._profiles[day], [self._profiles[other] for other in baseline]
        others = [other for other in others if other.labels[number].rows]
        maturity, age = self._maturities[task], self._last_day.since(day)
        if not others or (maturity.first and age < maturity.first):
            return
        today, usual = profile.labels[number], [other.labels[number] for other in others]
        expected = profile.shown * min(o.labels[number].rows / o.shown for o in others)
        # Labels that are not final yet, or whose events are late, have no part in the rate.
        is_due = age >= maturity.last and not maturity.events
        if is_due and today.rows + ERRORS * math.sqrt(expected) < self._gate.volume * expected:
            detail = f"{task} has a label on {today.rows:,.0f} rows; {expected:,.0f} were expected"
            yield Fault("label_rate", detail, can_last=today.rows > 0)
        elif today.rows and (change := self._label_change(today, usual)):
            is_log = head_of(self._config.tasks[task].kind).is_capped
            change += ", all as ln(1 + label)" * is_log
            yield Fault("label_rate", f"{task}'s {change}", today.variance > 0, task)

    def _label_change(self, today: LabelStats, usual: Sequence[LabelStats]) -> str | None:
        factor, means = self._gate.label_rate, [labels.mean for labels in usual]
        largest = statistics.median_high(max(-labels.low, labels.high) for labels in usual)
        if max(-today.low, today.high) > OUTLIER_FACTOR * largest > 0:
            return f"labels run from {today.low:g} to {today.high:g}, and usually to {largest:g}"
        variance = statistics.median_high(labels.variance for labels in usual)
        margin = ERRORS * math.sqrt(max(variance, today.variance) / today.rows)
        low, high = statistics.median_low(means), statistics.median_high(means)
        if min(labels.low for labels in usual) >= 0:
            low, high = low / factor, high * factor
        else:  # A ratio of means says nothing of labels that can be negative.
            low, high = low - math.sqrt(variance), high + math.sqrt(variance)
            if today.rows >= self._gate.min_rows and today.variance * OUTLIER_FACTOR < variance:
                return f"labels vary by {today.variance**0.5:g}, and usually by {variance**0.5:g}"
        middle, room = statistics.median(means), ERRORS * spread(means)
        low, high = min(low, middle - room), max(high, middle + room)
        if low - margin <= today.mean <= high + margin:
            return None
        return (
            f"mean label is {today.mean:.4f}; bounds {low:.4f} to {high:.4f}; usually {middle:.4f}"
        )

    def _column_shares(self, day: Period) -> np.ndarray:
        """[2, columns]: the shares of rows with no value, and with any but the commonest."""
        tokens, rows = self._profiles[day].tokens, max(self._profiles[day].shown, 1)
        missing = np.bincount(
            tokens.columns, tokens.rows * (tokens.texts == ""), len(self._watched)
        )
        commonest = np.zeros(len(self._watched))
        np.maximum.at(commonest, tokens.columns, tokens.rows)
        return np.array([missing / rows, 1 - commonest / rows])

    def _usual_shares(self, baseline: Days) -> tuple[np.ndarray, np.ndarray]:
        missing, varied = np.stack([self._shares(other) for other in baseline], axis=1)
        return np.quantile(missing, 0.5, 0, method="higher"), np.quantile(
            varied, 0.5, 0, method="lower"
        )

    def _schema(self, day: Period, baseline: Days) -> Iterator[Fault]:
        shares = zip(self._watched, *self._shares(day), *self._usual_shares(baseline), strict=True)
        for column, missing, varied, usually_missing, usually_varied in shares:
            if not column.is_logged:
                continue
            if missing - usually_missing > self._beyond_chance(day, MISSING_JUMP):
                detail = f"is missing in {missing:.0%} of rows, usually {usually_missing:.0%}"
                yield Fault("schema", f"{column.name} {detail}", column=column.name)
            elif (
                not varied
                and usually_varied * self._profiles[day].shown >= self._gate.min_rows
                and (1 - usually_varied) ** self._draws(day) < BY_CHANCE
            ):
                yield Fault(
                    "schema",
                    f"{column.name} has one value in every row, and usually varies",
                    column=column.name,
                )

    def _drift(
        self,
        day: Period,
        baseline: Days,
        pattern: patterns.Pattern,
        usual: Sequence[patterns.Pattern],
    ) -> Iterator[Fault]:
        before, varies = np.median([u.distance for u in usual], 0), self._usual_shares(baseline)[1]
        bounds = before + self._beyond_chance(day, self._gate.drift)
        for number in np.flatnonzero((pattern.distance > bounds) & (varies > 0)):
            column = self._watched[int(number)]
            if column.is_logged and not column.follows_time:
                yield Fault(
                    "drift",
                    f"{column.name} differs from other days' in {pattern.distance[number]:.0%} of "
                    f"rows; bound {bounds[number]:.0%}",
                    column=column.name,
                )

    def _collapse(
        self,
        pattern: patterns.Pattern,
        usual: Sequence[patterns.Pattern],
        number: int,
        task: str,
        is_suspect: bool,
    ) -> Iterator[Fault]:
        """Shuffled labels keep their rate, but no longer go with any column."""
        if not (usual := [u for u in usual if np.isfinite(u.error[:, number]).any()]):
            return
        doubts = [np.maximum(u.error, 2 * u.luck)[:, number].clip(max=1) for u in usual]
        least = [u.correlation[:, number] - doubt for u, doubt in zip(usual, doubts, strict=True)]
        before = np.quantile(least, 0.5, 0, method="lower")
        found, error = pattern.correlation[:, number], ERRORS * pattern.error[:, number]
        bounds = self._gate.collapse * before
        # A table's column tells of the table too, so it serves only where the log's own cannot.
        is_logged = np.array([column.is_logged for column in self._watched])
        before = before * is_logged if (is_logged & (bounds > error)).any() else before
        is_strong = before > max(STRONG_SIGNAL * before.max(), 0)
        fallen = np.flatnonzero(is_strong & (found + (0 if is_suspect else error) < bounds))
        if len(fallen):
            worst = fallen[found[fallen].argmin()]
            yield Fault(
                "collapse",
                f"{task} no longer goes with {self._watched[worst].name} as on other days: the "
                f"correlation is {found[worst]:.3f}; bound "
                f"{bounds[worst]:.3f}; usually {before[worst]:.3f} or more",
                can_last=found[worst] + error[worst] > -bounds[worst],
                task=task,
                may_be_table=not is_logged[worst],
            )

    def _leak(
        self, pattern: patterns.Pattern, usual: Sequence[patterns.Pattern], number: int, task: str
    ) -> Iterator[Fault]:
        """A column that is suddenly written after the outcome gives the label away."""
        before = np.median([u.explained[:, number] for u in usual], 0).clip(min=0)
        # One hit among an hour's few items explains a good deal.
        names = self._config.data.user, self._config.data.item
        jumps = LEAK_JUMP * np.array([1 + (column.name in names) for column in self._watched])
        bounds = np.maximum(before + jumps, LEAK_FACTOR * before)
        bounds += ERRORS * pattern.explained_error[:, number]
        for column, found, bound in zip(
            self._watched, pattern.explained[:, number], bounds, strict=True
        ):
            if column.is_logged and found > bound:
                detail = (
                    f"{column.name} alone explains {found:.0%} of the variance in {task}; bound "
                    f"{bound:.0%}. Is it now logged after the outcome?"
                )
                yield Fault("leak", detail, can_last=False)

    def _surge(
        self,
        day: Period,
        pattern: patterns.Pattern,
        usual: Sequence[patterns.Pattern],
        number: int,
        task: str,
    ) -> Iterator[Fault]:
        """Bots heap clicks on a few items, or come from a few accounts."""
        if not self._has_positives(task):
            return
        profile = self._profiles[day]
        positives = profile.labels[number].rows * profile.labels[number].mean
        bounds = 2 * np.quantile([u.surge[:, number] for u in usual], 0.75, 0, method="nearest")
        bounds += max(SURGE_SHARE * positives, self._gate.min_rows)
        excess = (pattern.surge[:, number] - bounds) * [column.is_id for column in self._watched]
        if excess[worst := excess.argmax()] > 0:
            surging = pattern.surging[:, number] * (profile.tokens.columns == worst)
            count = np.count_nonzero(surging)
            examples = profile.tokens.texts[np.argsort(-surging)[: min(count, 3)]]
            yield Fault(
                "surge",
                f"{count:,} value(s) of {self._watched[worst].name}, such as "
                f"{', '.join(repr(text[:40]) for text in examples)}, have "
                f"{pattern.surge[worst, number]:,.0f} more positives for {task} than their past "
                f"explains; bound {bounds[worst]:,.0f}. Are these bots?",
                can_last=pattern.surge_rate[worst, number] < MOST_HUMAN_RATE,
            )


def _sorted(days: Days) -> Days:
    return tuple(sorted(days))


def spread(values: Sequence[float] | np.ndarray) -> float:
    """A standard deviation that one odd value cannot sway. Under four values it is not known."""
    deviations = np.abs(np.subtract(values, np.median(values)))
    return 1.4826 * float(np.median(deviations)) if len(values) > 3 else 0.0
