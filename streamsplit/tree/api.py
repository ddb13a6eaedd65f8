"""A greedy tree of exact splits."""

import math
from itertools import count
from typing import Any, Unpack

from streamsplit import limits
from streamsplit.check.requirements import requirements_for_a_fit
from streamsplit.errors import DataError, UsageError, flag, warn
from streamsplit.keywords import public
from streamsplit.model.holdout import count_held_out, validated
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import (
    CriterionName,
    Names,
    Settings,
    TreeOptions,
    Unit,
    check_number,
)
from streamsplit.search.criteria import check_unit, criterion_named
from streamsplit.search.growth import GrowingNode
from streamsplit.stats.leaks import warn_of_leak
from streamsplit.table.opening import Table, chosen_features, open_table
from streamsplit.tree.chance import leak_in, warn_of_chance
from streamsplit.tree.find import Grown, NodeRows, grow
from streamsplit.tree.flags import with_flags
from streamsplit.tree.model import Tree
from streamsplit.tree.node import Node
from streamsplit.tree.pruning import chosen_size, longest_lived_first, weakest_links

_DEPTH = 3


@public
def grow_tree(
    source: Any,
    target: str,
    features: Names | None = None,
    exclude: Names = (),
    *,
    max_depth: int | None = None,
    min_gain: float = 0.0,
    max_leaves: int | None = None,
    prune: bool = False,
    criterion: CriterionName = "entropy",
    unit: Unit = "bits",
    **options: Unpack[TreeOptions],
) -> Tree:
    """Grows a greedy tree in which every split is exact.

    A node stays a leaf if its target has one value, or no split gains more than 0 and at least
    `min_gain`. With `max_leaves`, the splits that remove most impurity are taken first. With
    `prune`, it is cut back to the size that does as well as any on the rows of `holdout`.
    `max_depth` is 3 by default, or 12 where `prune` or more than 8 `max_leaves` set the size.
    """
    settings = Settings.of(options)
    measure = criterion_named(criterion, unit)
    requirements = requirements_for_a_fit(settings)
    check_unit(measure)
    if prune and settings.holdout is None:
        raise UsageError(
            f"{flag('--prune')} chooses the size on held-out rows; give {flag('--holdout')}"
        )
    check_number("max_depth", max_depth, 0, whole=True)
    check_number("min_gain", min_gain, 0)
    check_number("max_leaves", max_leaves, 1, whole=True)
    if max_depth is None:
        is_sized_otherwise = prune or (max_leaves or 0) > 2**_DEPTH
        max_depth = limits.TREE_DEPTH if is_sized_otherwise else _DEPTH
    if max_depth > limits.TREE_DEPTH:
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
        tree = _finished(grown, opened)
        if leak := leak_in(tree.root):
            warn_of_leak(leak, tree.root.outcome)
        if prune:
            tree = _pruned(tree, opened)
        elif settings.holdout is None:
            warn_of_chance(tree.root, len(grown.seen))
        return validated(tree, opened, requirements)


def _finished(grown: Grown, table: Table) -> Tree:
    outcome = grown.population.outcome
    leaves = count()

    def node_of(growing: GrowingNode[NodeRows]) -> Node:
        tally = growing.content.tally
        if not growing.opened:
            return Node(tally.counts, None, [], next(leaves), tally, outcome)
        children = list(map(node_of, growing.children))
        return Node(tally.counts, growing.content.split, children, None, tally, outcome)

    seen = {column.name: held for column, held in grown.seen.items()}
    root = node_of(grown.root)
    fit_info = FitInfo.of(table, outcome, grown.required)
    return Tree(root, fit_info, with_flags(seen, root, table.engine))


def _pruned(tree: Tree, table: Table) -> Tree:
    """Prunes the tree. One count of the held-out rows chooses the size and fills `holdout`."""
    links = weakest_links(tree.root)
    routes = tree.routes(longest_lived_first(links))
    whole = routes.reference(tree.root, tree.missing_then)
    lines = count_held_out(table, [whole], tree.fit_info)
    held_out = lines.observed(0, whole)
    if not any(any(tally.counts) or tally.mean is not None for tally in held_out.tallies):
        raise DataError(f"no held-out row has a label, so {flag('--prune')} cannot choose a size")
    root, sizes = chosen_size(tree.root, links, held_out)
    pruned = tree.with_root(root)
    pruned.sizes = sizes
    pruned.holdout = lines.checks([routes.reference(root, pruned.missing_then)])
    return pruned
