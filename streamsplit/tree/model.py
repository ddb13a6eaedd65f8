"""A decision tree, as rules, SQL, a polars expression and a file."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.display.figures import count_text, share_text
from streamsplit.display.outcomes import Classes
from streamsplit.display.view import View
from streamsplit.errors import UsageError, flag
from streamsplit.model.contract import Model
from streamsplit.model.fields import read_model
from streamsplit.model.matching import columns_of
from streamsplit.model.parts import AddedColumn, Baseline, Basis, Observed, Part, refuse_value
from streamsplit.options import BinValue, PathLike, TreeValue, check_choice
from streamsplit.split.question import in_words
from streamsplit.tree.file import TreeReader, tree_fields
from streamsplit.tree.node import Node
from streamsplit.values.conditions import merged
from streamsplit.values.other_dialects import chosen_dialect
from streamsplit.values.public import to_text
from streamsplit.values.text import harmless
from streamsplit.values.types import FLOAT64, ValueType

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Tree(Model):
    def __init__(self, root: Node, dialect: Any, basis: Basis | None = None) -> None:
        self._basis = basis or Basis(root.outcome, dialect)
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
        return Tree(reader.root, reader.basis.dialect, reader.basis)

    def to_dict(self) -> dict[str, Any]:
        """The fields of `--format json`."""
        return tree_fields(self.root, self._basis)

    def rules(self, dialect: str | None = None) -> list[str]:
        """For each leaf, the SQL predicate that selects its rows."""
        spelling = chosen_dialect(dialect, self._basis.dialect)
        return [spelling.all_of(merged(path)) for node, path in self.root.walk() if not node.split]

    def rules_in_words(self) -> list[str]:
        """For each leaf, its rule for a person to read, with one test for each feature."""
        return [
            " and ".join(
                f"({in_words(test, None)})"
                if test.missing and test.takes_present and tests[1:]
                else in_words(test, None)
                for test in tests
            )
            or "any row"
            for tests in (
                merged(path) for node, path in self.root.walk(shown=True) if not node.split
            )
        ]

    def _column(self, value: TreeValue, positive: Any = None) -> AddedColumn:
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
        self, dialect: str | None = None, value: TreeValue = "prediction", positive: Any = None
    ) -> str:
        """One CASE expression for the prediction, the leaf's number or the share of a class.

        That class is `positive`, and by default the last.
        """
        return self._column(value, positive).sql(chosen_dialect(dialect, self._basis.dialect))

    def to_expr(self, value: TreeValue = "prediction", positive: Any = None) -> "pl.Expr":
        """Like `to_sql`, as a polars expression."""
        return self._column(value, positive).expr()

    def to_polars(self) -> "pl.DataFrame":
        """One row for each leaf."""
        import polars as pl

        from streamsplit.display.frames import frame_of, tally_series

        return frame_of(
            [
                pl.Series("leaf", range(len(self.leaves))),
                self._column("prediction").series(),
                pl.Series("rows", [leaf.rows for leaf in self.leaves]),
                *tally_series(self._outcome, [leaf.tally for leaf in self.leaves]),
                pl.Series("rule", self.rules()),
                pl.Series("words", self.rules_in_words()),
            ]
        )

    def comparisons(self) -> list[Baseline]:
        parts = []
        for leaf, words in zip(self.leaves, self.rules_in_words(), strict=True):
            event = (
                Classes.commonest(leaf.tally) if len(self.classes) > 2 else len(self.classes) - 1
            )
            level = leaf.counts[event] / leaf.rows if self.classes else leaf.tally.mean
            parts.append(Part(f"leaf {leaf.leaf}: {words}", leaf.rows, level, event))
        metrics = self._class_metrics if self.classes else _error_metrics
        return [Baseline(route=self._route, parts=parts, metrics=metrics)]

    def _class_metrics(self, now: Observed) -> dict[str, Any]:
        counts = np.array([tally.counts for tally in now.tallies])
        confusion = np.zeros((len(self.classes), len(self.classes)), counts.dtype)
        np.add.at(confusion.T, [Classes.commonest(leaf.tally) for leaf in self.leaves], counts)
        accuracy = confusion.trace().item() / sum(tally.rows for tally in now.tallies)
        metrics = {"accuracy": accuracy, "confusion": confusion.tolist()}
        if len(self.classes) == 2:
            # Leaves with the same share tie, and a tie counts half.
            rank = np.unique(np.array(self._share(1).values), return_inverse=True)[1]
            others, events = (np.bincount(rank, of_class) for of_class in counts.T)
            pairs = events.sum() * others.sum()
            metrics["auc"] = (
                float(events @ (others.cumsum() - others / 2) / pairs) if pairs else None
            )
        return metrics

    def plot(self, path: PathLike | None = None, ax: "Axes | None" = None) -> "Figure":
        """A drawing of the tree, on `ax` if one is given, and also saved to `path`."""
        from streamsplit.tree.plot import Box, draw_tree

        outcome = self._outcome
        means = [node.tally.mean or 0.0 for node, _ in self.root.walk()]
        # A bar starts at 0 unless that would hide the differences.
        least = min(*means, 0) if min(means) < max(means) / 2 else 2 * min(means) - max(means)

        def box(node: Node, question: str) -> Box:
            tests = map(in_words, node.tests(shown=True))
            shares = [count / node.rows for count in node.counts]
            note = outcome.size_text(node.rows)
            if not shares:
                shares = [((node.tally.mean or 0.0) - least) / ((max(means) - least) or 1)]
                note += f", mean {outcome.gist(node.tally)}"
            elif not node.split:
                note += f", predict {self._verdict(node)} ({max(shares):.0%})"
            return Box(question, note, shares, list(map(box, node.children, tests)))

        names = outcome.class_names
        return draw_tree(
            box(self.root, "all rows" if names else f"{self.target}, all rows"), names, path, ax
        )

    def _verdict(self, node: Node) -> str:
        outcome = self._outcome
        return (
            to_text(outcome.prediction_type, outcome.prediction(node.tally))
            if self.classes
            else outcome.gist(node.tally)
        )

    def _json(self) -> Any:
        return self.to_dict()

    def _text(self, form: str) -> str:
        if form not in ("rules", "words"):
            return super()._text(form)
        lines = []
        for leaf, rule in zip(
            self.leaves, self.rules() if form == "rules" else self.rules_in_words(), strict=True
        ):
            size = self._outcome.size_text(leaf.rows)
            if self.classes:
                size = f"{count_text(leaf.counts[Classes.commonest(leaf.tally)])} of {size}"
            lines.append(
                harmless(
                    f"leaf {leaf.leaf}: IF {rule} THEN {self.target} = {self._verdict(leaf)} "
                    f"({size})"
                )
            )
        return "\n".join(lines)

    def view(self, most: int | None = None) -> View:
        outcome = self._outcome
        rows = []
        total = (self.root.tally.mean or 0) * self.root.rows

        def add(node: Node, label: str, indent: str) -> None:
            if self.classes:
                last = "" if node.split else self._verdict(node)
            else:
                last = share_text((node.tally.mean or 0) * node.rows / total if total else None)
            rows.append(
                [
                    label,
                    *outcome.cells(node.tally, brief=True),
                    last,
                    "" if node.split else str(node.leaf),
                ]
            )
            for test, child in zip(node.tests(shown=True), node.children, strict=True):
                joint, rail = ("`- ", "   ") if child is node.children[-1] else ("|- ", "|  ")
                add(child, indent + joint + in_words(test), indent + rail)

        add(self.root, "all rows", "")
        headers = [
            "node",
            *outcome.headers(brief=True),
            "predict" if self.classes else "share of total",
            "leaf",
        ]
        words = [0, *([2] if len(self.classes) > 2 else []), *([3] if self.classes else [])]
        return View(headers, rows, words, optional=[3] if len(self.classes) > 2 else [])


def _error_metrics(now: Observed) -> dict[str, Any]:
    filled = [(t.rows, t.mean, t.std or 0.0) for t in now.tallies if t.mean is not None]
    rows = sum(size for size, _, _ in filled)
    mean = sum(size * own for size, own, _ in filled) / rows
    scatter = sum(size * (std**2 + (own - mean) ** 2) for size, own, std in filled)
    error = sum(now.squared_errors)
    return {"rmse": math.sqrt(error / rows), "r2": 1 - error / scatter if scatter else None}
