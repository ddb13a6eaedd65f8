"""The saved form of a tree. docs/models.md describes it."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import chain, count
from typing import Any

from streamsplit import limits
from streamsplit.display.outcomes import Tally
from streamsplit.modelfile import fields as read
from streamsplit.modelfile.fields import amount, require, typed
from streamsplit.modelfile.header import Basis
from streamsplit.modelfile.notes import read_columns, read_seen, seen_fields
from streamsplit.search.criteria import criterion_named
from streamsplit.split.question import Question
from streamsplit.split.result import Split, SplitFinding
from streamsplit.table.seen import Seen
from streamsplit.tree.node import Node
from streamsplit.tree.pruning import TreeSize
from streamsplit.values.public import from_json, to_json

_FORMAT_OF_CLASSES = 1
_FORMAT_OF_NUMBERS = 2
_MISSING = {
    "threshold": ("left", "right"),
    "missing": ("right",),
    "subset": ("left", "right"),
    "multiway": ("own", "largest"),
}


def tree_fields(
    root: Node, basis: Basis, seen: Mapping[str, Seen] | None, sizes: list[TreeSize] | None
) -> dict[str, Any]:
    columns = list(dict.fromkeys(n.question.column for n, _ in root.walk() if n.question))
    fields = {
        "format": _FORMAT_OF_CLASSES if basis.outcome.plains else _FORMAT_OF_NUMBERS,
        **basis.fields(),
        "types": {column.name: str(column.type) for column in columns},
        "unit": root.split.finding.criterion.unit if root.split else "bits",
        "root": root.to_dict(),
    }
    if seen is not None:
        fields |= seen_fields(columns, seen)
    return fields if sizes is None else fields | {"sizes": list(map(asdict, sizes))}


class TreeReader:
    """The file's SQL, classes predicted and leaf numbers are worked out anew."""

    def __init__(self, fields: Any) -> None:
        self._fields = fields
        require("model" not in typed(fields, dict), "it is another kind of model; use load")
        self._numeric = read.version(fields, "a tree", _FORMAT_OF_NUMBERS) == _FORMAT_OF_NUMBERS
        self.basis = read.read_basis(fields, self._numeric)
        self._columns = read_columns(fields["types"], fields, self.basis)
        self._leaves = count()
        self.root = self._node(fields["root"], 0)

    def seen(self) -> dict[str, Seen] | None:
        return read_seen(self._fields, self._columns)

    def sizes(self) -> list[TreeSize] | None:
        if "sizes" not in self._fields:
            return None
        sizes = [typed(size, dict) for size in typed(self._fields["sizes"], list)]
        return [
            TreeSize(typed(size["leaves"], int), amount(size["loss"]), amount(size["holdout_loss"]))
            for size in sizes
        ]

    def _tally(self, fields: Any, mean: str) -> Tally:
        if self._numeric:
            tally = Tally(
                amount(typed(fields, dict)["rows"]),
                [],
                float(read.number(fields[mean])),
                float(amount(fields["std"])),
            )
        else:
            tally = Tally.of_classes(read.read_counts(typed(fields, dict)["counts"], self.basis))
        require(tally.rows, "a node has no rows")
        return tally

    def _node(self, fields: Any, depth: int) -> Node:
        require(depth <= limits.TREE_DEPTH, f"it is deeper than {limits.TREE_DEPTH}")
        tally = self._tally(fields, "prediction")
        outcome = self.basis.outcome
        split = None
        children = [self._node(child, depth + 1) for child in typed(fields["children"], list)]
        if fields["split"] is None:
            require(not children, "a node has children but no split")
        else:
            split = self._split(typed(fields["split"], dict), typed(fields["missing_seen"], bool))
            below = [child.tally for child in children]
            require(split.finding.tallies == below, "a split's branches do not match its children")
        require(
            fields["prediction"] == to_json(outcome.prediction_type, outcome.prediction(tally)),
            "a node's prediction is not its commonest class",
        )
        return Node(
            tally.counts, split, children, None if split else next(self._leaves), tally, outcome
        )

    def _split(self, fields: dict[str, Any], missing_seen: bool) -> Split:
        kind = fields["kind"]
        missing = fields["missing"]
        branches = typed(fields["branches"], list)
        require(fields["feature"] in self._columns, f"{fields['feature']!a:.40} has no type")
        column = self._columns[fields["feature"]]
        require(
            missing in _MISSING.get(kind, ()),
            f"a split is {kind!a:.40} with missing {missing!a:.40}",
        )
        require(
            len(branches) == 2 or (kind == "multiway" and len(branches) > 1),
            "a split lacks a branch",
        )
        tallies = [self._tally(branch, "mean") for branch in branches]
        threshold, lower, upper = (
            read.read_ends(fields, column) if kind == "threshold" else [None] * 3
        )
        categories = []
        for branch in branches if kind in ("subset", "multiway") else ():
            names = typed(branch["categories"], list)
            categories.append(tuple(from_json(column.type, name) for name in names))
            is_for_missing = missing == "own" and branch is branches[-1]
            require(bool(names) != is_for_missing, "a branch has the wrong categories")
        listed = list(chain(*categories))
        require(len(set(listed)) == len(listed), "a category is in two branches")
        criterion = criterion_named(
            typed(fields["criterion"], str), typed(self._fields["unit"], str)
        )
        require(criterion.numeric == self._numeric, "its criterion does not suit its format")
        question = Question(
            column=column,
            kind=kind,
            rows=[tally.rows for tally in tallies],
            missing=missing,
            threshold=threshold,
            lower=lower,
            upper=upper,
            categories=tuple(categories),
            missing_seen=missing_seen,
        )
        return Split.of(
            SplitFinding(
                question=question,
                tallies=tallies,
                criterion=criterion,
                **{name: amount(fields[name]) for name in ("gain", "score", "rows", "dropped")},
                exact=typed(fields["exact"], bool),
                outcome=self.basis.outcome,
                dialect=self.basis.dialect,
            )
        )
