"""The simulated studies of HRL-Rec. Each function is one job, and returns its figures by row."""

from typing import Any

import numpy as np

from benchmarks.feed_baselines import DQN_SETTINGS, Dqn, first_slot_clicks, rerank, sort_by
from benchmarks.feed_lab import Lab
from benchmarks.feed_report import HELD_OUT, NO_LOOKAHEAD
from rankloom.config.hrl import Hrl
from rankloom.config.model import Model
from rankloom.config.training import Training
from rankloom.metrics.diversity import share_changes
from rankloom.models.hrl.model import HrlRec
from rankloom.models.learner import Learner
from rankloom.models.optimiser import Optimiser
from rankloom.models.ranker import Ranker
from rankloom.models.tasks import TaskSpec
from rankloom.simulation.policies import (
    Served,
    logging_policy,
    oracle_policy,
    planning_oracle,
    random_policy,
)
from rankloom.simulation.world import SETTINGS, Requests, World
from rankloom.training.warm_start import REPLAY

LOGGED_DAYS, LOOP_DAYS, EPSILON = 7, 7, 0.1
USERS, FEWER_USERS = 1000, 400
ABLATION_USERS, ABLATION_EPOCHS = 250, 4
ROWS_A_BATCH, LISTS_A_BATCH = 1024, 136
"""What the pipeline takes for logs of this size."""
Figures = dict[str, dict[str, Any]]


class Trained:
    """A model fitted to six days of the logging policy's lists, and stopped on the seventh."""

    def __init__(
        self, lab: Lab, kind: type[Learner], settings: Hrl | None = None, **training: Any
    ) -> None:
        self.lab, config = lab, Model(hrl=settings or Hrl())
        self.training = Training(seed=lab.world.seed, **training)
        rate = np.mean([day.feedback.click[day.feedback.seen].mean() for day in lab.days])
        roles = () if kind is Ranker else (lab.roles,)
        tasks = [TaskSpec(name="click", mean=rate)]
        self.model = kind(lab.layout, tasks, config, self.training, *roles)
        self.optimiser = Optimiser(self.model, self.training)
        lab.train(self.model, self.training, lab.days[:-1], lab.days[-1:], self.optimiser)

    def serve(self, requests: Requests, epsilon: float = 0.0) -> Served:
        if isinstance(self.model, HrlRec):
            return self.lab.recommend(self.model, requests, epsilon)
        return sort_by(self.lab, requests, self.lab.click_chances(self.model, requests), epsilon)

    def serve_with(self, requests: Requests, **changes: Any) -> Served:
        """The same weights, under other settings for choosing."""
        policy, settings = self.model.policy, self.model.settings
        policy.settings = settings.model_copy(update=changes)
        served = self.serve(requests)
        policy.settings = settings
        return served

    def update(self, holds_shares: bool) -> None:
        """As the pipeline's warm start: the new day and some older lists, stopped on the next."""
        *older, new, held_out = self.lab.days
        random, days = np.random.default_rng([self.lab.world.seed, len(older)]), [new]
        for day in older:
            kept = random.random((len(day.items), 1)) < REPLAY / len(older)
            days.append(day._replace(feedback=day.feedback._replace(seen=day.feedback.seen & kept)))
        size = LISTS_A_BATCH if isinstance(self.model, HrlRec) else ROWS_A_BATCH
        training = self.training.model_copy(update={"epochs": 1, "batch_size": size})
        self.lab.train(self.model, training, days, [held_out], self.optimiser, holds_shares)


def logged_lab(seed: int, users: int, setting: str = "default", history: int = 50) -> Lab:
    lab = Lab(World(users, seed, SETTINGS[setting]), history)
    for _ in range(LOGGED_DAYS):
        lab.log()
    return lab


def _measured(lab: Lab, served: dict[str, Served]) -> Figures:
    return {name: lab.measure(lab.today(), lists) for name, lists in served.items()}


def untrained(seed: int, setting: str = "default") -> Figures:
    lab, random = logged_lab(seed, USERS, setting), np.random.default_rng(seed)
    world, requests = lab.world, lab.today()
    served = {
        "Random": random_policy(world, requests, random),
        "Logging policy": logging_policy(world, requests, random),
        "Greedy oracle": oracle_policy(world, requests),
        "Planning oracle": planning_oracle(world, requests),
    }
    return _measured(lab, served)


def ple(seed: int, setting: str = "default") -> Figures:
    lab = logged_lab(seed, FEWER_USERS if setting in HELD_OUT else USERS, setting)
    trained, requests = Trained(lab, Ranker), lab.today()
    reranked = rerank(lab, requests, lab.click_chances(trained.model, requests))
    figures = _measured(lab, {"PLE": trained.serve(requests), "PLE, re-ranked": reranked})
    return figures | ({"PLE loop": closed_loop(trained)} if setting == "default" else {})


def hrl(seed: int, setting: str = "default") -> Figures:
    lab = logged_lab(seed, FEWER_USERS if setting in HELD_OUT else USERS, setting)
    trained, requests = Trained(lab, HrlRec), lab.today()
    first = first_slot_clicks(lab, trained.model, requests)
    served = {
        "HRL-Rec": trained.serve(requests),
        "HRL-Rec, cosine choice": trained.serve_with(requests, choice="cosine"),
        NO_LOOKAHEAD: trained.serve_with(requests, gamma=0, critic_weight=0),
        "HRL-Rec's first-slot scores, sorted": sort_by(lab, requests, first),
        "HRL-Rec's first-slot scores, re-ranked": rerank(lab, requests, first),
    }
    figures = _measured(lab, served)
    if setting == "default":
        figures["HRL-Rec loop"] = closed_loop(trained, holds_shares=True)
    return figures


def dqn(seed: int) -> Figures:
    lab = logged_lab(seed, USERS)
    trained = Trained(lab, Dqn, DQN_SETTINGS)
    return _measured(lab, {"DQN": trained.serve(lab.today())}) | {"DQN loop": closed_loop(trained)}


def item_agent_alone(seed: int) -> Figures:
    lab = logged_lab(seed, USERS)
    trained = Trained(lab, HrlRec, Hrl(hierarchy=False, choice="cosine"))
    return _measured(lab, {"Item agent alone": trained.serve(lab.today())})


def variant(seed: int, name: str, history: int = 50, **settings: Any) -> Figures:
    lab = logged_lab(seed, ABLATION_USERS, history=history)
    trained, requests = Trained(lab, HrlRec, Hrl(**settings), epochs=ABLATION_EPOCHS), lab.today()
    served = {
        "rescore": trained.serve(requests),
        "cosine": trained.serve_with(requests, choice="cosine"),
    }
    clicks = {choice: row["clicks per list"] for choice, row in _measured(lab, served).items()}
    return {name: clicks}


def closed_loop(trained: Trained, holds_shares: bool = False) -> dict[str, list]:
    """Serves ε-greedy lists for a day, logs them and retrains, day after day."""
    lab = trained.lab
    clicks, changes = [], []
    for _ in range(LOOP_DAYS):
        served = trained.serve(lab.today(), EPSILON)
        clicks.append(lab.measure(lab.today(), served)["clicks per list"])
        lab.log(served)
        requests = lab.today()
        before = lab.shares(requests, trained.serve(requests))
        trained.update(holds_shares)
        after = lab.shares(requests, trained.serve(requests))
        changes.append(list(share_changes(before, after).values()))
    return {"clicks per list": clicks, "share changes": changes}
