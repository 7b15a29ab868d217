"""How well a score orders the rows of each request. Ties count as a random order would."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import gammaln

from rankloom.metrics.estimates import Estimate, Measure, mean


class RankingMetrics(BaseModel, frozen=True):
    """Means over the requests in which the task's label varies. Each request counts once."""

    requests: int
    k: int
    auc: Measure | None = None
    spearman: Measure | None = None
    """For a regression, in place of the AUC."""
    ndcg: Measure | None = None
    """At k, with the label as the gain. None if labels can be negative."""
    mrr: Measure | None = None

    @property
    def order(self) -> Measure:
        found = self.auc or self.spearman
        assert found is not None
        return found

    @property
    def order_name(self) -> str:
        return "AUC" if self.auc else "Spearman"


class _Sorted(NamedTuple):
    """Rows by request, and within it by falling value."""

    order: np.ndarray
    place: np.ndarray
    """In the request, from 0."""
    tie: np.ndarray
    """Numbers the runs of equal values."""

    @classmethod
    def by(cls, values: np.ndarray, requests: np.ndarray) -> "_Sorted":
        order = np.lexsort((-values, requests))
        values, requests, rows = values[order], requests[order], np.arange(len(order))
        is_first = np.append(True, requests[1:] != requests[:-1])
        tie = np.cumsum(is_first | np.append(True, values[1:] != values[:-1])) - 1
        return cls(order, rows - np.maximum.accumulate(rows * is_first), tie)

    def shared(self, by_place: np.ndarray) -> np.ndarray:
        """Gives tied rows their mean, and returns it in the rows' own order."""
        result = np.empty(len(self.order))
        result[self.order] = (np.bincount(self.tie, by_place) / np.bincount(self.tie))[self.tie]
        return result


@dataclass(frozen=True)
class Ranked:
    """One task's rows, in the requests where its label varies."""

    is_binary: bool
    labels: np.ndarray
    scores: np.ndarray
    requests: np.ndarray
    """Numbered from 0, with no gaps."""
    users: np.ndarray | None
    """Of each request, for intervals."""

    @classmethod
    def of(
        cls,
        is_binary: bool,
        labels: np.ndarray,
        scores: np.ndarray,
        requests: np.ndarray,
        users: np.ndarray | None,
    ) -> "Ranked":
        _, first, request = np.unique(requests, return_index=True, return_inverse=True)
        varies = np.bincount(request, labels != labels[first][request], len(first)) > 0
        keep = varies[request]
        return cls(
            is_binary,
            labels[keep].astype(np.float64),
            scores[keep],
            (np.cumsum(varies) - 1)[request[keep]],
            None if users is None else users[first[varies]],
        )

    def __len__(self) -> int:
        return int(self.requests.max(initial=-1)) + 1

    @cached_property
    def order(self) -> Estimate:
        """The AUC, or for a regression Spearman's correlation."""
        sizes = self._sum(np.ones(len(self.labels)))
        # How far above the middle of its request each row stands.
        middle = (sizes[self.requests] - 1) / 2
        height = middle - self._by_score.shared(self._by_score.place)
        if self.is_binary:
            positives = self._sum(self.labels)
            return mean(0.5 + self._sum(height * self.labels) / (positives * (sizes - positives)))
        true = middle - self._by_label.shared(self._by_label.place)
        scale = np.sqrt(self._sum(height**2) * self._sum(true**2))
        return mean(self._sum(height * true) / np.where(scale > 0, scale, 1))

    def ndcg(self, k: int) -> Estimate:
        def gain(ordered: _Sorted) -> np.ndarray:
            discounts = (ordered.place < k) / np.log2(ordered.place + 2)
            return self._sum(self.labels * ordered.shared(discounts))

        return mean(gain(self._by_score) / gain(self._by_label))

    def mrr(self) -> Estimate:
        order, place, tie = self._by_score
        labels, requests = self.labels[order], self.requests[order]
        sizes, positives = np.bincount(tie), np.bincount(tie, labels)
        ties = np.flatnonzero(positives)
        first_ties = ties[np.unique(requests[np.cumsum(sizes)[ties] - 1], return_index=True)[1]]
        # The chance that a row of the first tie with a positive is the first positive.
        later = np.cumsum(sizes)[tie] - 1 - np.arange(len(tie))
        rows = np.flatnonzero(np.isin(tie, first_ties) & (later >= positives[tie] - 1))
        size, count = sizes[tie[rows]], positives[tie[rows]]
        chance = np.exp(_log_choose(later[rows], count - 1) - _log_choose(size, count))
        return mean(np.bincount(requests[rows], chance / (place[rows] + 1)))

    def estimates(self, k: int) -> dict[str, Estimate]:
        """Under their names in `RankingMetrics`, the measure of order first."""
        estimates = {"auc" if self.is_binary else "spearman": self.order}
        estimates |= {"ndcg": self.ndcg(k)} if self.labels.min() >= 0 else {}
        return estimates | ({"mrr": self.mrr()} if self.is_binary else {})

    def summary(self, k: int, confidence: float = 0.95) -> RankingMetrics | None:
        if not len(self):
            return None
        measures = {n: x.measure(self.users, confidence) for n, x in self.estimates(k).items()}
        return RankingMetrics.model_validate({"requests": len(self), "k": k, **measures})

    @cached_property
    def _by_score(self) -> _Sorted:
        return _Sorted.by(self.scores, self.requests)

    @cached_property
    def _by_label(self) -> _Sorted:
        return _Sorted.by(self.labels, self.requests)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.requests, values)


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
