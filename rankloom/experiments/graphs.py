"""DBMTL's two searches for the graph of tasks, apart from how a graph is judged."""

import graphlib
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

Edge = tuple[str, str]
"""A parent and its child."""
Graph = frozenset[Edge]
Improve = Callable[[Graph, Sequence[Graph]], Graph | None]
"""Given a graph and candidates, returns one that is clearly better, if it can find one."""


def graph_of(parents: Mapping[str, Iterable[str]]) -> Graph:
    return frozenset((parent, task) for task, names in parents.items() for parent in names)


def parents_of(graph: Graph, tasks: Collection[str]) -> dict[str, list[str]]:
    return {task: [parent for parent in tasks if (parent, task) in graph] for task in tasks}


def in_words(graph: Graph) -> str:
    return ", ".join(f"{parent} → {child}" for parent, child in sorted(graph)) or "no edges"


def prior_order(entropies: Mapping[str, float], chains: Collection[Edge]) -> list[str]:
    """From high entropy to low, but never a task before the one whose positives are its space."""
    order: list[str] = []
    while left := [task for task in entropies if task not in order]:
        waiting = {child for parent, child in chains if parent in left and parent != child}
        order.append(max(left, key=lambda task: (task not in waiting, entropies[task])))
    return order


def prior_graph(order: Sequence[str], chains: Collection[Edge]) -> Graph:
    """Each task follows the one whose positives are its space, or else the first task."""
    causes = {
        child: parent
        for parent, child in itertools.combinations(order, 2)
        if (parent, child) in chains
    }
    return frozenset((causes.get(task, order[0]), task) for task in order[1:])


def greedy_search(order: Sequence[str], improve: Improve) -> Graph:
    """Adds one task at a time, keeps the edges so far, and tries only the new task's."""
    graph: Graph = frozenset()
    for count, task in enumerate(order):
        earlier = order[:count]
        edges = [(other, task) for other in earlier] + [(task, other) for other in earlier]
        while better := improve(graph, _valid([graph | {edge} for edge in edges], graph)):
            graph = better
    return graph


def local_search(graph: Graph, order: Sequence[str], improve: Improve) -> Graph:
    """Removes, reverses or adds one edge at a time, for as long as that helps."""
    while True:
        # Those that agree with the prior come first, in case the budget runs out.
        pairs = list(itertools.combinations(order, 2))
        edges = [*pairs, *((child, parent) for parent, child in pairs)]
        changed = [(graph ^ {edge}) - {edge[::-1]} for edge in edges]
        if (better := improve(graph, _valid(changed, graph))) is None:
            return graph
        graph = better


def _valid(candidates: Iterable[Graph], current: Graph) -> list[Graph]:
    return [graph for graph in candidates if graph != current and _is_acyclic(graph)]


def _is_acyclic(graph: Graph) -> bool:
    try:
        graphlib.TopologicalSorter(parents_of(graph, set().union(*graph))).prepare()
    except graphlib.CycleError:
        return False
    return True
