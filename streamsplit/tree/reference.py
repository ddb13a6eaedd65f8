"""A tree as `check` and `predict` see it: its leaves, and the rows that it knows nothing of."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from streamsplit.check.reference import Observed, Reference, ReferencePart, RowSet, values_of
from streamsplit.display.words import path_in_words
from streamsplit.predict.unseen import UnseenRows
from streamsplit.table.seen import Seen
from streamsplit.tree.chance import leak_in
from streamsplit.tree.metrics import class_metrics, error_metrics
from streamsplit.tree.node import Node
from streamsplit.values.conditions import Condition, first_passed

_OF_NUMBERS = ("rmse", "r2")
_OF_CLASSES = ("accuracy", "log_loss")
_OF_TWO_CLASSES = ("accuracy", "auc", "gini", "ks", "precision", "recall", "log_loss")


def seen_in_splits(root: Node) -> dict[str, Seen]:
    """Infers what each feature held from the splits, for an older file that does not say.

    The missing share is not known there, so 1 stands for any share above 0.
    """
    seen: dict[str, Seen] = {}
    for node, _ in root.walk():
        if question := node.question:
            earlier = seen.get(question.column.name, Seen(0.0))
            names = [name for branch in question.categories for name in branch]
            categories = tuple(dict.fromkeys((*(earlier.categories or ()), *names)))
            missing = 1.0 if question.missing_seen else earlier.missing
            seen[question.column.name] = Seen(missing, categories or None)
    return seen


class TreeRoutes:
    """Three routes that serve a tree and each of its subtrees, so that one scan counts for all."""

    def __init__(self, root: Node, seen: Mapping[str, Seen], splits: Sequence[Node] = ()) -> None:
        """Builds the routes. `splits` may list the split nodes, the last to be cut back first."""
        self._root = root
        self._seen = seen
        splits = splits or [node for node, _ in root.walk() if node.split]
        self._numbers = {node: number for number, node in enumerate(splits)}
        columns = {n: node.question.column for node, n in self._numbers.items() if node.question}
        self._features = list(dict.fromkeys(columns.values()))
        self._to_leaf = root.route()
        lacking = list(map(Condition.only_missing, self._features))
        self._to_lacking = first_passed(lacking, range(len(lacking)))
        to_unseen = root.route_to_unseen(seen, lambda node, _: self._numbers[node])
        self.unseen_rows = UnseenRows(to_unseen, columns)

    def reference(self, root: Node, missing_then: float | None) -> Reference:
        """Returns the reference of the whole tree, or of one that was cut back from it."""
        pairs = list(_paired(root, self._root))
        leaves = [kept for kept, _ in pairs if not kept.split]
        below = [whole for kept, whole in pairs if not kept.split]
        paths = [path for node, path in root.walk(shown=True) if not node.split]
        parts = [
            ReferencePart(
                f"leaf {leaf.leaf}: {path_in_words(path)}",
                [node.leaf for node, _ in whole.walk() if node.leaf is not None],
                leaf.tally,
                leaf.event,
            )
            for leaf, whole, path in zip(leaves, below, paths, strict=True)
        ]
        asked = {kept.question.column for kept, _ in pairs if kept.question}
        splits = [self._numbers[whole] for kept, whole in pairs if kept.split]
        classes = len(root.counts)
        measure = partial(class_metrics if classes else error_metrics, leaves)
        training_rows = Observed.of_own_rows(root.outcome, [leaf.tally for leaf in leaves])
        metrics = {0: _OF_NUMBERS, 2: _OF_TWO_CLASSES}.get(classes, _OF_CLASSES)
        questions = [kept.question for kept, _ in pairs if kept.question]
        return Reference(
            outcome=root.outcome,
            route=self._to_leaf,
            parts=parts,
            measure=measure,
            metric_names=(*metrics, "calibration"),
            headlines=[{0: "r2", 2: "auc"}.get(classes, "accuracy")],
            fitted=values_of(measure(training_rows)),
            missing=RowSet(self._to_lacking, [self._features.index(c) for c in asked]),
            unseen=RowSet(
                self.unseen_rows.route, splits if self.unseen_rows.route is not None else ()
            ),
            missing_then=missing_then,
            choices=sum(max(sum(map(len, q.categories)) - 1, 1) for q in questions),
            categories=sum(len(self._seen[column.name].categories or ()) for column in asked),
            leak=leak_in(root),
        )


def _paired(kept: Node, whole: Node) -> Iterator[tuple[Node, Node]]:
    yield kept, whole
    for pair in zip(kept.children, whole.children, strict=False):
        yield from _paired(*pair)
