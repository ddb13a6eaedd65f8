"""A greedy tree of exact splits."""

import math
from itertools import count
from typing import Any, Unpack

from streamsplit import limits
from streamsplit.errors import UsageError, flag, warn
from streamsplit.keywords import public
from streamsplit.model.parts import Basis
from streamsplit.options import (
    CriterionName,
    Names,
    Settings,
    SplitOptions,
    Unit,
    check_number,
)
from streamsplit.search.criteria import check_unit, criterion_named
from streamsplit.search.growth import GrowingNode
from streamsplit.table.opening import chosen_features, open_table
from streamsplit.tree.find import NodeRows, grow
from streamsplit.tree.model import Tree
from streamsplit.tree.node import Node


@public
def grow_tree(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    max_depth: int = 3,
    min_gain: float = 0.0,
    max_leaves: int | None = None,
    criterion: CriterionName = "entropy",
    unit: Unit = "bits",
    **options: Unpack[SplitOptions],
) -> Tree:
    """A greedy tree in which every split is exact.

    A node stays a leaf if its target has one value, or no split gains more than 0 and at least
    `min_gain`. With `max_leaves`, the splits that remove most impurity are taken first.
    """
    settings = Settings.of(options)
    measure = criterion_named(criterion, unit)
    check_unit(measure)
    check_number("max_depth", max_depth, 0, whole=True)
    check_number("min_gain", min_gain, 0)
    check_number("max_leaves", max_leaves, 1, whole=True)
    if max_depth is None or max_depth > limits.TREE_DEPTH:
        raise UsageError(
            f"{flag('--max-depth')} is {max_depth}, and the limit is {limits.TREE_DEPTH}"
        )
    if max_leaves and max_leaves > 2**max_depth and not settings.multiway:
        warn(
            f"a depth of {max_depth} allows only {2**max_depth} leaves; to reach {max_leaves}, "
            f"raise {flag('--max-depth')}"
        )
    with open_table(
        source,
        settings,
        target,
        chosen_features(features),
        exclude=exclude,
        numeric=measure.numeric,
        many_rounds=True,
    ) as opened:
        grown = grow(opened, measure, min_gain or 0.0, max_depth, max_leaves or math.inf)
    outcome = grown.population.outcome
    leaves = count()

    def finished(node: GrowingNode[NodeRows]) -> Node:
        tally = node.content.tally
        if not node.opened:
            return Node(tally.counts, None, [], next(leaves), tally, outcome)
        return Node(
            tally.counts,
            node.content.split,
            list(map(finished, node.children)),
            None,
            tally,
            outcome,
        )

    basis = Basis(
        outcome, opened.dialect, settings.na, tuple(column.name for column in grown.required)
    )
    return Tree(finished(grown.root), opened.dialect, basis)
