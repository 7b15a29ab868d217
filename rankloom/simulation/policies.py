"""The policies that need no training: random, the one that writes the logs, and two oracles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from rankloom.simulation.world import PRIMER, Requests, World


class Served(NamedTuple):
    slots: np.ndarray  # [R, L] indices into the candidates
    propensity: np.ndarray  # [R, L] the chance of each choice, given the earlier ones


def fill_slots(
    logits: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, int],
    random: np.random.Generator | None = None,
) -> Served:
    """Fills lists of `shape` a slot at a time, with no candidate twice.

    `logits` scores the candidates [R, C] given the slots so far [R, t]. Each choice is drawn from
    their softmax, or is their maximum if `random` is None.
    """
    slots, propensity = np.zeros(shape, np.int64), np.ones(shape)
    for slot in range(shape[1]):
        scores = logits(slots[:, :slot]).astype(np.float64)
        np.put_along_axis(scores, slots[:, :slot], -np.inf, axis=1)
        if random is None:
            slots[:, slot] = scores.argmax(axis=1)
            continue
        slots[:, slot] = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
        propensity[:, slot] = softmax(scores, axis=1)[np.arange(shape[0]), slots[:, slot]]
    return Served(slots, propensity)


def list_shape(world: World, requests: Requests) -> tuple[int, int]:
    return len(requests.user), min(world.settings.list_length, requests.candidates.shape[1])


def random_policy(world: World, requests: Requests, random: np.random.Generator) -> Served:
    logits = np.zeros(requests.candidates.shape)
    return fill_slots(lambda _: logits, list_shape(world, requests), random)


def logging_policy(world: World, requests: Requests, random: np.random.Generator) -> Served:
    """An older ranker that explores: it half knows each item's appeal, and nothing of fatigue."""
    logits = 0.5 * world.appeal(requests, requests.candidates)
    logits += random.normal(0, 0.5, logits.shape)
    return fill_slots(lambda _: logits, list_shape(world, requests), random)


def oracle_policy(world: World, requests: Requests) -> Served:
    """Gives each slot to the candidate with the best true chance of a click there."""
    appeal = world.appeal(requests, requests.candidates)
    return fill_slots(
        lambda slots: appeal - world.fatigue(requests.items(slots), requests.candidates),
        list_shape(world, requests),
    )


def planning_oracle(world: World, requests: Requests) -> Served:
    """For each request, the best by true clicks of several greedy lists that look ahead.

    They differ in what they charge for a chance of leaving, and in whether the primer goes first.
    """
    shape, offered = list_shape(world, requests), requests.candidates
    appeal, is_primer = world.appeal(requests, offered), world.channel[offered] == PRIMER

    def lists(per_slot: float, is_primed: bool) -> np.ndarray:
        def values(slots: np.ndarray) -> np.ndarray:
            click = expit(appeal - world.fatigue(requests.items(slots), offered))
            cost = per_slot * (shape[1] - 1 - slots.shape[1]) * world.leave_chance(offered, click)
            return click - cost + is_primer * (is_primed and not slots.size)

        return fill_slots(values, shape).slots

    tried = np.stack(
        [lists(x, is_primed) for x in (0, 0.15, 0.3, 0.5) for is_primed in (False, True)]
    )
    clicks = [world.expected_clicks(requests, requests.items(slots)) for slots in tried]
    return Served(tried[np.argmax(clicks, axis=0), np.arange(shape[0])], np.ones(shape))
