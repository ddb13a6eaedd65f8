"""A decision tree, as rules, SQL, a polars expression and a file."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, get_args

from streamsplit.check.reference import Reference
from streamsplit.databases.dialects import chosen_dialect
from streamsplit.display.outcomes import Classes
from streamsplit.display.view import View
from streamsplit.display.words import path_in_words
from streamsplit.errors import UsageError, flag
from streamsplit.model.contract import Model
from streamsplit.modelfile.fields import read_model
from streamsplit.modelfile.header import FitInfo
from streamsplit.options import PathLike
from streamsplit.predict.columns import AddedColumn, NewColumn
from streamsplit.predict.unseen import UnseenRows
from streamsplit.table.seen import Seen, flags_in
from streamsplit.table.vetting import is_unlikely_event, refuse_unlikely_event
from streamsplit.tree import TreeValue
from streamsplit.tree.file import TREE, TreeFields, TreeReader, tree_fields, tree_format
from streamsplit.tree.node import Node
from streamsplit.tree.pruning import TreeSize
from streamsplit.tree.reference import TreeRoutes, seen_in_splits
from streamsplit.tree.text import rules_text, tree_view, unpredicted_text
from streamsplit.values.conditions import Condition, merged
from streamsplit.values.text import harmless
from streamsplit.values.types import FLOAT64, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Tree(Model):
    """A decision tree. `root` is its top `Node`, and `leaves` runs from left to right."""

    model_kind = TREE
    sql_values = get_args(TreeValue)

    def __init__(self, root: Node, fit_info: FitInfo, seen: Mapping[str, Seen] | None) -> None:
        """Wraps a root node. `seen` is what each feature held, which older files do not say."""
        self._seen = seen
        self.sizes: list[TreeSize] | None = None
        """If it was pruned, the subtrees that it was chosen among."""
        self._fit_info = fit_info
        self._outcome = root.outcome
        self._route = root.route()
        self.root: Node = root
        self.target: str = self._outcome.column.name
        self.classes: list[Any] = list(self._outcome.values)
        self.leaves: list[Node] = [node for node, _ in root.walk() if not node.split]

    @property
    def fit_info(self) -> FitInfo:
        return self._fit_info

    @property
    def features(self) -> list[str]:
        """The columns that the tree asks about."""
        return [column.name for column in self.root.columns()]

    @staticmethod
    def load(path: PathLike) -> "Tree":
        """Reads a tree that `save` wrote as JSON. Nothing in the file is run."""
        return read_model(path, "tree", Tree.from_dict)

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        reader = TreeReader(fields, fit_info)
        tree = cls(reader.root, fit_info, reader.seen)
        tree.sizes = reader.sizes
        return tree

    @property
    def _format(self) -> int:
        return tree_format(self._fit_info)

    def _fields(self) -> TreeFields:
        return tree_fields(self.root, self._seen, self.sizes)

    def with_root(self, root: Node) -> "Tree":
        """Returns a subtree of this tree, as a model."""
        return Tree(root, self._fit_info, self._seen)

    def rules(self, dialect: str | None = None) -> list[str]:
        """Returns, for each leaf, the SQL predicate that selects its rows."""
        spelling = chosen_dialect(dialect, self._fit_info.dialect)
        return [spelling.all_of(merged(path)) for node, path in self.root.walk() if not node.split]

    def rules_in_words(self) -> list[str]:
        """Returns each leaf's rule for a person to read, with one test for each feature."""
        return [path_in_words(path, flags=flags_in(self._seen)) for path in self._shown_paths()]

    def _shown_paths(self) -> list[tuple[Condition, ...]]:
        return [path for node, path in self.root.walk(shown=True) if not node.split]

    def vet_requirements(self, metrics: Sequence[str]) -> None:
        outcome, counts = self._outcome, self.root.counts
        asked = [name for name in metrics if name in ("precision", "recall")]
        if not (asked and isinstance(outcome, Classes) and len(counts) == 2):
            return
        if is_unlikely_event(outcome, counts[1], counts[0]):
            raise UsageError(
                f"this tree's {asked[0]} is that of {outcome.class_names[-1]}, which sorts last "
                f"but most rows have; to require it, make a 0/1 label with {flag('--query')}"
            )

    def _prediction(self) -> AddedColumn:
        outcome = self._outcome
        return AddedColumn(
            "prediction",
            self._route,
            outcome.prediction_type,
            [outcome.prediction(leaf.tally) for leaf in self.leaves],
            is_measured=not self.classes,
        )

    def _share(self, position: int) -> AddedColumn:
        shares = [leaf.counts[position] / leaf.rows for leaf in self.leaves]
        return AddedColumn(f"share_{self._outcome.texts[position]}", self._route, FLOAT64, shares)

    def outputs(self) -> list[AddedColumn]:
        leaf = AddedColumn("leaf", self._route, ValueType("integer", 32), range(len(self.leaves)))
        return [leaf, self._prediction(), *map(self._share, range(len(self.classes)))]

    def _chosen(self, value: str | None, positive: Any) -> NewColumn | list[NewColumn]:
        if value == "share":
            if not isinstance(self._outcome, Classes):
                raise UsageError("a tree of a numeric target has no class shares")
            if positive is None:
                *others, events = self.root.counts
                refuse_unlikely_event(self._outcome, events, sum(others))
            return self._share(self._outcome.position(positive))
        if positive is not None:
            raise UsageError(f"{flag('--positive')} names the class for {flag('--value')} share")
        return super()._chosen(value, positive)

    def to_polars(self) -> "pl.DataFrame":
        """Returns a frame with one row for each leaf."""
        import polars as pl

        from streamsplit.display.frames import frame_of, interval_series, tally_series

        return frame_of(
            [
                pl.Series("leaf", range(len(self.leaves))),
                self._prediction().series(),
                pl.Series("rows", [leaf.rows for leaf in self.leaves]),
                *tally_series(self._outcome, [leaf.tally for leaf in self.leaves]),
                pl.Series("rule", self.rules()),
                pl.Series("words", list(map(path_in_words, self._shown_paths()))),
                *interval_series("interval", [leaf.interval for leaf in self.leaves]),
            ]
        )

    def routes(self, splits: Sequence[Node] = ()) -> TreeRoutes:
        return TreeRoutes(self.root, self._seen or seen_in_splits(self.root), splits)

    @property
    def missing_then(self) -> float | None:
        """An upper bound on the share of training rows that lacked a feature; None if unknown."""
        seen = self._seen or seen_in_splits(self.root)
        missing = sum(seen[name].missing for name in self.features)
        if self._seen is None and missing:
            return None
        if self._fit_info.required and self.root.split:
            missing += self.root.split.dropped / (self.root.split.dropped + self.root.rows)
        return min(missing, 1.0)

    def unseen_rows(self) -> list[UnseenRows]:
        unseen = self.routes().unseen_rows
        return [] if unseen.route is None else [unseen]

    def references(self) -> list[Reference]:
        return [self.routes().reference(self.root, self.missing_then)]

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the tree, on `ax` if one is given, and also saves it to `path`."""
        from streamsplit.tree.plot import plot_tree

        return plot_tree(self.root, flags_in(self._seen), self.sizes, path, ax)

    def _text(self, form: str) -> str:
        if form == "rules":
            return rules_text(self.leaves, self.rules())
        if form == "words":
            lines = rules_text(self.leaves, self.rules_in_words(), self.root)
            return "\n".join([lines, *map(harmless, unpredicted_text(self.root))])
        return super()._text(form)

    def _view(self, most: int | None) -> View:
        return tree_view(self.root, flags_in(self._seen), self.sizes)
