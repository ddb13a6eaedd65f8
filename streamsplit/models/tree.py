"""A decision tree, as rules, SQL, a polars expression and a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from streamsplit.options import PathLike, SourceOptions
from streamsplit.results.classes import Classes
from streamsplit.results.question import in_words
from streamsplit.results.result import Result, check_choice, chosen_dialect
from streamsplit.results.split import Split
from streamsplit.results.view import View, class_cells, class_headers, count_text
from streamsplit.values.conditions import Condition, Fork, Route, merged
from streamsplit.values.dialects import Dialect
from streamsplit.values.text import harmless
from streamsplit.values.types import Column

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Node:
    counts: list[float]
    split: Split | None
    children: list["Node"]
    leaf: int | None
    """Leaves are numbered from 0, left to right."""
    _classes: Classes = field(repr=False)

    @property
    def rows(self) -> float:
        return sum(self.counts)

    @property
    def prediction(self) -> Any:
        """The commonest class; the first, if several tie."""
        return self._classes.values[self._winner]

    @property
    def _winner(self) -> int:
        return Classes.commonest(self.counts)

    def to_dict(self) -> dict[str, Any]:
        return {
            "counts": list(self.counts),
            "prediction": self._classes.json[self._winner],
            "leaf": self.leaf,
            "split": self.split.to_dict() if self.split else None,
            "missing_seen": bool(self.split and self.split._question.missing_seen),
            "children": [child.to_dict() for child in self.children],
        }

    def _walk(
        self, path: tuple[Condition, ...] = ()
    ) -> Iterator[tuple["Node", tuple[Condition, ...]]]:
        """This node and those below it, each with the conditions that lead there."""
        yield self, path
        if self.split:
            for test, child in zip(self.split._question.conditions, self.children, strict=True):
                yield from child._walk((*path, test))

    def _route(self) -> Route:
        if not self.split:
            return self.leaf
        onward = (child._route() for child in self.children)
        return Fork(tuple(zip(self.split._question.conditions, onward, strict=True)))


class Tree(Result):
    def __init__(self, root: Node, dialect: Dialect) -> None:
        self._classes, self._dialect = root._classes, dialect
        self.root: Node = root
        self.target: str = self._classes.column.name
        self.classes: list[Any] = list(self._classes.values)
        self.leaves: list[Node] = [node for node, _ in root._walk() if not node.split]

    @property
    def features(self) -> list[str]:
        """The columns that the tree asks about."""
        return [column.name for column in self._columns()]

    @staticmethod
    def load(path: PathLike) -> "Tree":
        """Reads a tree that `save` wrote as JSON. Nothing in the file is run."""
        from streamsplit.models.tree_file import read_tree

        return read_tree(path)

    def to_dict(self) -> dict[str, Any]:
        """The fields of `--format json`."""
        from streamsplit.models.tree_file import tree_fields

        return tree_fields(self)

    def predict(
        self, source: Any, output: PathLike | None = None, **options: Unpack[SourceOptions]
    ) -> Any:
        """The source's rows with the columns `leaf`, `prediction` and `share_<class>` added.

        A polars, pandas, Arrow or Spark frame comes back as the same kind, and anything else as a
        polars DataFrame. With `output` the rows stream to that Parquet or CSV file instead.
        """
        from streamsplit.models.predict import predict

        return predict(self, source, output, options)

    def rules(self, dialect: str | None = None) -> list[str]:
        """For each leaf, the SQL predicate that selects its rows."""
        spelling = chosen_dialect(dialect, self._dialect)
        return [spelling.all_of(merged(path)) for node, path in self.root._walk() if not node.split]

    def to_sql(self, dialect: str | None = None, value: str = "prediction") -> str:
        """One CASE expression for the predicted class, or with value="leaf" the leaf's number."""
        check_choice("value", value, ("prediction", "leaf"))
        spelling, classes = chosen_dialect(dialect, self._dialect), self._classes
        labels = [spelling.literal(classes.column.type, plain) for plain in classes.plains]
        if value == "leaf":
            return spelling.case(self.root._route(), str)
        return spelling.case(self.root._route(), lambda leaf: labels[self.leaves[leaf]._winner])

    def to_expr(self, value: str = "prediction") -> "pl.Expr":
        """Like `to_sql`, as a polars expression."""
        from streamsplit.values.polars import by_name, pick, slot_of

        check_choice("value", value, ("prediction", "leaf"))
        leaf = slot_of(self.root._route(), by_name)
        return (leaf if value == "leaf" else pick(self._predictions(), leaf)).alias(value)

    def to_polars(self) -> "pl.DataFrame":
        """One row for each leaf."""
        import polars as pl

        from streamsplit.results.frames import count_series, frame_of

        return frame_of(
            [
                pl.Series("leaf", range(len(self.leaves))),
                self._predictions(),
                pl.Series("rows", [leaf.rows for leaf in self.leaves]),
                *count_series(self._classes, [leaf.counts for leaf in self.leaves]),
                pl.Series("rule", self.rules()),
            ]
        )

    def plot(self, path: PathLike | None = None) -> "Figure":
        """A drawing of the tree, also saved to `path` if one is given."""
        from streamsplit.results.plots import plot_tree

        return plot_tree(self, path)

    def _columns(self) -> list[Column]:
        return list(
            dict.fromkeys(n.split._question.column for n, _ in self.root._walk() if n.split)
        )

    def _predictions(self) -> "pl.Series":
        from streamsplit.values.polars import series

        winners = [self._classes.plains[leaf._winner] for leaf in self.leaves]
        return series("prediction", self._classes.column.type, winners)

    def _json(self) -> Any:
        return self.to_dict()

    def _text(self, form: str) -> str:
        if form != "rules":
            return self.to_sql() if form == "sql" else super()._text(form)
        return "\n".join(
            harmless(
                f"leaf {leaf.leaf}: IF {rule} "
                f"THEN {self.target} = {self._classes.texts[leaf._winner]} "
                f"({count_text(leaf.counts[leaf._winner])} of {count_text(leaf.rows)} rows)"
            )
            for leaf, rule in zip(self.leaves, self.rules(), strict=True)
        )

    def _view(self, most: int | None = None) -> View:
        rows = []

        def add(node: Node, label: str, indent: str) -> None:
            verdict = (
                ["", ""] if node.split else [str(node.leaf), self._classes.texts[node._winner]]
            )
            rows.append([label, *class_cells(self._classes, node.counts), *verdict])
            tests = node.split._question.seen if node.split else []
            for test, child in zip(tests, node.children, strict=True):
                joint, rail = ("`- ", "   ") if child is node.children[-1] else ("|- ", "|  ")
                add(child, indent + joint + in_words(test), indent + rail)

        add(self.root, "all rows", "")
        headers = ["node", *class_headers(self._classes), "leaf", "prediction"]
        return View(headers, rows, words=(0, len(headers) - 1))
