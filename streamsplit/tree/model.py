"""A decision tree, as rules, SQL, a polars expression and a file."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streamsplit.check.baseline import Baseline
from streamsplit.check.file import read_holdout
from streamsplit.databases.dialects import chosen_dialect
from streamsplit.display.outcomes import Classes
from streamsplit.display.view import View
from streamsplit.display.words import path_in_words
from streamsplit.errors import UsageError, flag
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import read_model
from streamsplit.modelfile.header import Basis
from streamsplit.options import BinValue, ModelValue, PathLike, TreeValue, check_choice
from streamsplit.predict.columns import AddedColumn, refuse_value
from streamsplit.predict.matching import columns_of
from streamsplit.predict.unseen import Novelty
from streamsplit.table.seen import Seen
from streamsplit.tree.baseline import TreeRoutes, seen_in_splits
from streamsplit.tree.file import TreeReader, tree_fields
from streamsplit.tree.node import Node
from streamsplit.tree.pruning import TreeSize
from streamsplit.tree.text import rules_text, tree_view
from streamsplit.values.conditions import merged
from streamsplit.values.types import FLOAT64, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Tree(Model):
    """`root` is its top `Node`, and `leaves` runs from left to right."""

    def __init__(self, root: Node, basis: Basis, seen: Mapping[str, Seen] | None) -> None:
        """`seen` is what each feature held. Older files do not say."""
        self._seen = seen
        self.sizes: list[TreeSize] | None = None
        """If it was pruned, the subtrees that it was chosen among."""
        self._basis = basis
        self._outcome = root.outcome
        self._route = root.route()
        self.root: Node = root
        self.target: str = self._outcome.column.name
        self.classes: list[Any] = list(self._outcome.values)
        self.leaves: list[Node] = [node for node, _ in root.walk() if not node.split]

    @property
    def basis(self) -> Basis:
        return self._basis

    @property
    def features(self) -> list[str]:
        """The columns that the tree asks about."""
        return [column.name for column in columns_of([self._route])]

    @staticmethod
    def load(path: PathLike) -> "Tree":
        """Reads a tree that `save` wrote as JSON. Nothing in the file is run."""
        return read_model(path, "tree", Tree.from_dict)

    @staticmethod
    def from_dict(fields: Any) -> "Tree":
        reader = TreeReader(fields)
        tree = Tree(reader.root, reader.basis, reader.seen())
        tree.sizes = reader.sizes()
        tree.holdout = read_holdout(fields, tree.baselines, tree.basis.outcome)
        return tree

    def _fields(self) -> dict[str, Any]:
        return tree_fields(self.root, self._basis, self._seen, self.sizes)

    def with_root(self, root: Node) -> "Tree":
        """A subtree of it, as a model."""
        return Tree(root, self._basis, self._seen)

    def rules(self, dialect: str | None = None) -> list[str]:
        """For each leaf, the SQL predicate that selects its rows."""
        spelling = chosen_dialect(dialect, self._basis.dialect)
        return [spelling.all_of(merged(path)) for node, path in self.root.walk() if not node.split]

    def rules_in_words(self) -> list[str]:
        """For each leaf, its rule for a person to read, with one test for each feature."""
        return [path_in_words(path) for node, path in self.root.walk(shown=True) if not node.split]

    def _column(self, value: ModelValue, positive: Any = None) -> AddedColumn:
        check_choice("value", value, TreeValue)
        outcome = self._outcome
        if positive is not None and value != "share":
            raise UsageError(f"{flag('--positive')} names the class for {flag('--value')} share")
        if value == "leaf":
            return AddedColumn(
                "leaf", self._route, ValueType("integer", 32), range(len(self.leaves))
            )
        if value == "prediction":
            predictions = [outcome.prediction(leaf.tally) for leaf in self.leaves]
            return AddedColumn(
                "prediction",
                self._route,
                outcome.prediction_type,
                predictions,
                is_measured=not self.classes,
            )
        if not isinstance(outcome, Classes):
            raise UsageError("a tree of a numeric target has no class shares")
        return self._share(outcome.position(positive))

    def _share(self, position: int) -> AddedColumn:
        shares = [leaf.counts[position] / leaf.rows for leaf in self.leaves]
        return AddedColumn(f"share_{self._outcome.texts[position]}", self._route, FLOAT64, shares)

    def added_columns(self, value: BinValue | None) -> list[AddedColumn]:
        refuse_value(value, "a tree")
        return [
            self._column("leaf"),
            self._column("prediction"),
            *map(self._share, range(len(self.classes))),
        ]

    def to_sql(
        self,
        dialect: str | None = None,
        value: ModelValue | None = "prediction",
        positive: Any = None,
    ) -> str:
        """One CASE expression for the prediction, the leaf's number or the share of a class.

        That class is `positive`, and by default the last.
        """
        return self._column(value or "prediction", positive).sql(
            chosen_dialect(dialect, self._basis.dialect)
        )

    def to_expr(self, value: ModelValue | None = "prediction", positive: Any = None) -> "pl.Expr":
        """Like `to_sql`, as a polars expression."""
        return self._column(value or "prediction", positive).expr()

    def to_polars(self) -> "pl.DataFrame":
        """One row for each leaf."""
        import polars as pl

        from streamsplit.display.frames import frame_of, interval_series, tally_series

        return frame_of(
            [
                pl.Series("leaf", range(len(self.leaves))),
                self._column("prediction").series(),
                pl.Series("rows", [leaf.rows for leaf in self.leaves]),
                *tally_series(self._outcome, [leaf.tally for leaf in self.leaves]),
                pl.Series("rule", self.rules()),
                pl.Series("words", self.rules_in_words()),
                *interval_series("interval", [leaf.interval for leaf in self.leaves]),
            ]
        )

    def routes(self, splits: Sequence[Node] = ()) -> TreeRoutes:
        return TreeRoutes(self.root, self._seen or seen_in_splits(self.root), splits)

    @property
    def missing_then(self) -> float | None:
        """At least the share of its own rows that lacked a feature; None if that is not known."""
        seen = self._seen or seen_in_splits(self.root)
        missing = sum(seen[name].missing for name in self.features)
        if self._seen is None and missing:
            return None
        if self._basis.required and self.root.split:
            missing += self.root.split.dropped / (self.root.split.dropped + self.root.rows)
        return min(missing, 1.0)

    def novelties(self) -> list[Novelty]:
        novelty = self.routes().novelty
        return [] if novelty.route is None else [novelty]

    def baselines(self) -> list[Baseline]:
        return [self.routes().baseline(self.root, self.missing_then)]

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """A drawing of the tree, on `ax` if one is given, and also saved to `path`."""
        from streamsplit.tree.plot import plot_tree

        return plot_tree(self.root, self.sizes, path, ax)

    def _text(self, form: str) -> str:
        if form == "rules":
            return rules_text(self.leaves, self.rules())
        if form == "words":
            return rules_text(self.leaves, self.rules_in_words())
        return super()._text(form)

    def _view(self, most: int | None) -> View:
        return tree_view(self.root, self.sizes)
