"""What a comparison knows, and its saved form. docs/models.md describes that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from streamsplit import limits
from streamsplit.comparison.segment import Cell, SegmentNode, changes
from streamsplit.display.words import CATEGORIES_SHOWN, path_in_words
from streamsplit.modelfile import fields as read
from streamsplit.modelfile.fields import amount, number, require, typed
from streamsplit.modelfile.header import Basis
from streamsplit.modelfile.notes import notes_field, read_columns, read_seen, seen_fields
from streamsplit.split.question import Question
from streamsplit.table.seen import Seen
from streamsplit.values.conditions import Fork, Route
from streamsplit.values.public import from_json, to_json, to_text
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Column, Plain

_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class ComparisonFinding:
    """All that the search found."""

    root: SegmentNode
    basis: Basis
    between: Column
    sides: tuple[Plain, ...]
    event: int | None
    """The class whose rate is compared; None for a mean."""
    dropped: float
    """The rows on neither side, or with no target."""
    seen: Mapping[str, Seen]

    @cached_property
    def leaves(self) -> list[SegmentNode]:
        """Largest effect first. A leaf's number is its place here."""
        leaves = [node for node, _ in self.root.walk() if not node.question]
        found = changes([leaf.cells for leaf in leaves], self.basis.outcome)[1]
        sizes = [abs(change.effect) for change in found]
        order = sorted(range(len(leaves)), key=lambda i: -tie_key(sizes[i]))
        return [leaves[i] for i in order]

    @cached_property
    def columns(self) -> list[Column]:
        """Those that it asks about."""
        return list(dict.fromkeys(n.question.column for n, _ in self.root.walk() if n.question))

    @cached_property
    def words_of(self) -> dict[SegmentNode, str]:
        """What selects each node, for a table: a long list of categories is cut short."""
        paths = self.root.walk(shown=True)
        return {node: path_in_words(path, CATEGORIES_SHOWN) for node, path in paths}

    @property
    def words(self) -> list[str]:
        return [self.words_of[leaf] for leaf in self.leaves]

    @property
    def side_texts(self) -> list[str]:
        return [to_text(self.between.type, side) for side in self.sides]

    def route(self, first: int = 0) -> Route:
        """To each leaf's number, counted from `first`."""
        numbers = {leaf: number for number, leaf in enumerate(self.leaves, first)}

        def onward(node: SegmentNode) -> Route:
            if not node.question:
                return numbers[node]
            below = map(onward, node.children)
            return Fork(tuple(zip(node.question.conditions, below, strict=True)))

        return onward(self.root)

    def fields(self, figures: dict[str, Any]) -> dict[str, Any]:
        """`figures` are for the file's readers, and are worked out anew when it is opened."""
        outcome = self.basis.outcome
        baseline, other = (to_json(self.between.type, side) for side in self.sides)
        held = seen_fields(self.columns, self.seen)
        written = held.get("written", {})
        written |= notes_field([(self.between, self.sides)]).get("written", {})
        return {
            "format": _FORMAT,
            "model": "comparison",
            "target": outcome.column.name,
            "positive": None if self.event is None else outcome.json[self.event],
            "between": self.between.name,
            "baseline": baseline,
            "other": other,
            **figures,
            "dropped": self.dropped,
            **self.basis.fields(),
            "types": {column.name: str(column.type) for column in (self.between, *self.columns)},
            "root": _node_fields(self.root),
            **held,
            **({"written": written} if written else {}),
        }

    @staticmethod
    def read(fields: Any) -> "ComparisonFinding":
        read.version(fields, "a comparison", _FORMAT)
        is_numeric = fields["positive"] is None
        basis = read.read_basis(fields, is_numeric)
        columns = read_columns(fields["types"], fields, basis)
        between = columns.pop(typed(fields["between"], str))
        sides: Any = tuple(from_json(between.type, fields[side]) for side in ("baseline", "other"))
        require(len(set(sides) - {None}) == 2, "it does not have two sides")
        root = _read_node(fields["root"], columns, is_numeric, 0)
        seen = read_seen(fields, columns)
        require(seen is not None, "it does not say what its features held")
        finding = ComparisonFinding(
            root=root,
            basis=basis,
            between=between,
            sides=sides,
            event=None if is_numeric else read.read_event(fields, basis),
            dropped=amount(fields["dropped"]),
            seen=seen or {},
        )
        for side in range(2):
            require(any(leaf.cells[side].rows for leaf in finding.leaves), "a side has no rows")
        return finding


def _node_fields(node: SegmentNode) -> dict[str, Any]:
    fields: dict[str, Any] = {"sides": list(map(asdict, node.cells))}
    if not (question := node.question):
        return fields
    value_type = question.column.type
    ends = {"threshold": question.threshold, "lower": question.lower, "upper": question.upper}
    return fields | {
        "feature": question.column.name,
        "kind": question.kind,
        **{name: to_json(value_type, end) for name, end in ends.items()},
        "categories": [[to_json(value_type, n) for n in own] for own in question.categories],
        "missing": question.missing,
        "missing_seen": question.missing_seen,
        "children": list(map(_node_fields, node.children)),
    }


def _read_cell(fields: Any, is_numeric: bool) -> Cell:
    rows = amount(typed(fields, dict)["rows"])
    mean = None
    if rows:
        mean = float(number(fields["mean"]) if is_numeric else number(fields["mean"], 0, 1))
    row_weight = float(amount(fields["row_weight"]))
    require(row_weight, "a row weighs nothing")
    return Cell(rows, mean, float(amount(fields["std"])), row_weight)


def _read_node(
    fields: Any, columns: dict[str, Column], is_numeric: bool, depth: int
) -> SegmentNode:
    require(depth <= limits.TREE_DEPTH, f"it is deeper than {limits.TREE_DEPTH}")
    cells = [_read_cell(own, is_numeric) for own in typed(typed(fields, dict)["sides"], list)]
    require(len(cells) == 2 and any(cell.rows for cell in cells), "a segment lacks its sides")
    if "children" not in fields:
        return SegmentNode(cells)
    below = typed(fields["children"], list)
    require(len(below) == 2, "a question does not have two answers")
    children = [_read_node(child, columns, is_numeric, depth + 1) for child in below]
    rows = [sum(cell.rows for cell in child.cells) for child in children]
    column = columns[typed(fields["feature"], str)]
    return SegmentNode(cells, _read_question(fields, column, rows), children)


def _read_question(fields: dict[str, Any], column: Column, rows: list[float]) -> Question:
    kind = read.one_of(fields["kind"], ("threshold", "subset", "missing"), "kind of question")
    threshold, lower, upper = read.read_ends(fields, column) if kind == "threshold" else [None] * 3
    categories: Any = tuple(
        tuple(from_json(column.type, name) for name in typed(own, list))
        for own in typed(fields["categories"], list)
    )
    names = [name for own in categories for name in own]
    require(
        len(categories) == 2 * (kind == "subset")
        and all(categories)
        and len(set(names) - {None}) == len(names),
        "a question has the wrong categories",
    )
    return Question(
        column=column,
        kind=kind,
        rows=rows,
        missing=read.one_of(fields["missing"], ("left", "right"), "side for missing values"),
        threshold=threshold,
        lower=lower,
        upper=upper,
        categories=categories,
        missing_seen=typed(fields["missing_seen"], bool),
    )
