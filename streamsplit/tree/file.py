"""The saved form of a tree. docs/models.md describes it."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import count
from typing import Any

from msgspec import UNSET

from streamsplit.display.outcomes import Tally
from streamsplit.modelfile.fields import (
    Count,
    Derived,
    FileFields,
    Finite,
    JsonValue,
    decoded,
    encoded,
    require,
)
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.modelfile.notes import (
    SeenFields,
    Written,
    read_columns,
    read_seen,
    seen_fields,
    written_fields,
)
from streamsplit.search.criteria import criterion_named
from streamsplit.search.two_way import SplitKind
from streamsplit.split.question import MissingSide
from streamsplit.split.result import Split, SplitFinding
from streamsplit.table.seen import Seen
from streamsplit.tree.node import Node
from streamsplit.tree.pruning import TreeSize
from streamsplit.tree.skeleton import check_depth, read_question
from streamsplit.values.public import to_json

TREE = ModelKind("tree", "a tree", newest_format=2)


def tree_format(fit_info: FitInfo) -> int:
    return 1 if fit_info.outcome.classes else 2


class _BranchFields(FileFields, kw_only=True):
    """One branch: its `counts`, or for a numeric target `rows`, `mean` and `std`."""

    sql: Derived = UNSET
    counts: list[Count] = []
    rows: Count | None = None
    mean: Finite | None = None
    std: Count | None = None
    categories: list[JsonValue] | None = None


class _SplitFields(FileFields, kw_only=True):
    """A split, as `best` prints one."""

    feature: str
    kind: SplitKind
    criterion: str
    threshold: JsonValue
    lower: JsonValue
    upper: JsonValue
    missing: MissingSide
    gain: Count
    score: Count
    exact: bool
    classes: Derived = UNSET
    rows: Count
    dropped: Count
    branches: list[_BranchFields]


class _NodeFields(FileFields, kw_only=True):
    """One node. For a numeric target, `prediction` is its mean."""

    counts: list[Count] = []
    rows: Count | None = None
    std: Count | None = None
    prediction: JsonValue
    leaf: Derived = UNSET
    split: _SplitFields | None
    missing_seen: bool
    children: list["_NodeFields"]


class _SizeFields(FileFields):
    """One of the subtrees that pruning chose among."""

    leaves: int
    loss: Count
    holdout_loss: Count


class TreeFields(FileFields, kw_only=True):
    """A tree's own fields."""

    types: dict[str, str]
    unit: str
    root: _NodeFields
    seen: dict[str, SeenFields] | None = None
    written: dict[str, Written] = {}
    sizes: list[_SizeFields] | None = None


def tree_fields(
    root: Node, seen: Mapping[str, Seen] | None, sizes: list[TreeSize] | None
) -> TreeFields:
    columns = root.columns()
    return TreeFields(
        types={column.name: str(column.type) for column in columns},
        unit=root.split.finding.criterion.unit if root.split else "bits",
        root=decoded(root.to_dict(), _NodeFields),
        seen=None if seen is None else seen_fields(columns, seen),
        written=written_fields((c, seen[c.name].categories or ()) for c in columns) if seen else {},
        sizes=None if sizes is None else [_SizeFields(**asdict(size)) for size in sizes],
    )


class TreeReader:
    """Rebuilds a tree's nodes. Their SQL and leaf numbers are worked out anew."""

    def __init__(self, parsed: Any, fit_info: FitInfo) -> None:
        fields = decoded(parsed, TreeFields)
        require(parsed["format"] == tree_format(fit_info), "its classes do not suit its format")
        self._fit_info = fit_info
        self._unit = fields.unit
        self._columns = read_columns(fields.types, fields.written, fit_info.na)
        self._leaves = count()
        self.root = self._node(fields.root, 0)
        self.seen = None if fields.seen is None else read_seen(fields.seen, self._columns)
        self.sizes = None
        if fields.sizes is not None:
            self.sizes = [TreeSize(**encoded(size)) for size in fields.sizes]

    def _tally(self, fields: _NodeFields | _BranchFields, mean: JsonValue) -> Tally:
        if self._fit_info.outcome.classes:
            tally = Tally.of_classes(self._fit_info.read_counts(fields.counts))
        else:
            mean, std = decoded([mean, fields.std], list[Finite])
            tally = Tally(fields.rows or 0, [], float(mean), float(std))
        require(tally.rows, "a node has no rows")
        return tally

    def _node(self, fields: _NodeFields, depth: int) -> Node:
        check_depth(depth)
        tally = self._tally(fields, fields.prediction)
        outcome = self._fit_info.outcome
        children = [self._node(child, depth + 1) for child in fields.children]
        split = self._split(fields.split, fields.missing_seen) if fields.split else None
        require(
            (split.finding.tallies if split else []) == [child.tally for child in children],
            "a node's branches do not match its children",
        )
        require(
            fields.prediction == to_json(outcome.prediction_type, outcome.prediction(tally)),
            "a node's prediction is not its commonest class",
        )
        return Node(
            tally.counts, split, children, None if split else next(self._leaves), tally, outcome
        )

    def _split(self, fields: _SplitFields, missing_seen: bool) -> Split:
        require(fields.feature in self._columns, f"{fields.feature!a:.40} has no type")
        outcome = self._fit_info.outcome
        tallies = [self._tally(branch, branch.mean) for branch in fields.branches]
        criterion = criterion_named(fields.criterion, self._unit)
        require(
            criterion.numeric != bool(outcome.classes), "its criterion does not suit its format"
        )
        question = read_question(
            self._columns[fields.feature],
            fields.kind,
            rows=[tally.rows for tally in tallies],
            ends=(fields.threshold, fields.lower, fields.upper),
            categories=[b.categories for b in fields.branches if b.categories is not None],
            missing=fields.missing,
            missing_seen=missing_seen,
        )
        return Split.of(
            SplitFinding(
                question=question,
                tallies=tallies,
                criterion=criterion,
                gain=fields.gain,
                score=fields.score,
                rows=fields.rows,
                dropped=fields.dropped,
                exact=fields.exact,
                outcome=outcome,
                dialect=self._fit_info.dialect,
            )
        )
