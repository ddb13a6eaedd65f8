"""The saved form of a tree. docs/trees.md describes it."""

import json
import math
from itertools import chain, count
from pathlib import Path
from typing import Any

from streamsplit import limits
from streamsplit.errors import DataError
from streamsplit.models.tree import Node, Tree
from streamsplit.options import PathLike
from streamsplit.results.classes import Classes
from streamsplit.results.question import Question
from streamsplit.results.split import Split, Verdict, make_split
from streamsplit.search.criteria import Criterion
from streamsplit.values.dialects import dialect_named
from streamsplit.values.public import from_json
from streamsplit.values.types import Column, ValueType

FORMAT = 1
_MISSING = {
    "threshold": ("left", "right"),
    "missing": ("right",),
    "subset": ("left", "right"),
    "multiway": ("own", "largest"),
}


def tree_fields(tree: Tree) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "target": tree.target,
        "target_type": str(tree._classes.column.type),
        "classes": list(tree._classes.json),
        "types": {column.name: str(column.type) for column in tree._columns()},
        "unit": tree.root.split._criterion.unit if tree.root.split else "bits",
        "dialect": tree._dialect.name,
        "root": tree.root.to_dict(),
    }


def read_tree(path: PathLike) -> Tree:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    try:
        fields = json.loads(content)
        version = _typed(_typed(fields, dict)["format"], int)
        if version <= FORMAT:
            _require(version == FORMAT, f"there is no format {version}")
            return _Reader(fields).tree()
    except KeyError as error:
        raise DataError(f"{path} is not a saved tree: it lacks the field {error}") from error
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise DataError(f"{path} is not a saved tree: {error}") from error
    raise DataError(
        f"{path} is a tree of format {version}, and this release reads up to format {FORMAT}; "
        "upgrade streamsplit"
    )


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _typed(value: Any, kind: type) -> Any:
    _require(type(value) is kind, f"{value!r:.40} is not of type {kind.__name__}")
    return value


def _amount(value: Any) -> Any:
    _require(type(value) in (int, float) and 0 <= value < math.inf, f"{value!r:.40} is no amount")
    return value


class _Reader:
    """Takes only typed fields. The file's SQL, predictions and leaf numbers are worked out anew."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields
        kind = ValueType.parse(fields["target_type"])
        labels: list[Any] = [from_json(kind, label) for label in _typed(fields["classes"], list)]
        _require(
            labels and labels == sorted(set(labels)), "its classes are not sorted and distinct"
        )
        self._classes = Classes(Column(_typed(fields["target"], str), -1, kind), tuple(labels))
        self._columns = {
            name: Column(name, index, ValueType.parse(kind))
            for index, (name, kind) in enumerate(_typed(fields["types"], dict).items())
        }
        self._dialect = dialect_named(_typed(fields["dialect"], str))
        self._leaves = count()

    def tree(self) -> Tree:
        return Tree(self._node(self._fields["root"], 0), self._dialect)

    def _counts(self, fields: Any) -> list[float]:
        counts = [_amount(value) for value in _typed(_typed(fields, dict)["counts"], list)]
        _require(len(counts) == len(self._classes.plains), "its counts do not match its classes")
        _require(any(counts), "a node has no rows")
        return counts

    def _node(self, fields: Any, depth: int) -> Node:
        _require(depth <= limits.TREE_DEPTH, f"it is deeper than {limits.TREE_DEPTH}")
        counts = self._counts(fields)
        children = [self._node(child, depth + 1) for child in _typed(fields["children"], list)]
        if fields["split"] is None:
            _require(not children, "a node has children but no split")
            node = Node(counts, None, [], next(self._leaves), self._classes)
        else:
            split = self._split(_typed(fields["split"], dict), _typed(fields["missing_seen"], bool))
            node = Node(counts, split, children, None, self._classes)
            below = [child.counts for child in children]
            _require(
                split._question.counts == below,
                "a split's branches do not match its children",
            )
        _require(
            fields["prediction"] == self._classes.json[node._winner],
            "a node's prediction is not its commonest class",
        )
        return node

    def _split(self, fields: dict[str, Any], missing_seen: bool) -> Split:
        kind, missing, branches = (
            fields["kind"],
            fields["missing"],
            _typed(fields["branches"], list),
        )
        _require(fields["feature"] in self._columns, f"{fields['feature']!r:.40} has no type")
        column = self._columns[fields["feature"]]
        _require(
            missing in _MISSING.get(kind, ()),
            f"a split is {kind!r:.40} with missing {missing!r:.40}",
        )
        _require(
            len(branches) == 2 or (kind == "multiway" and branches[1:]), "a split lacks a branch"
        )
        counts: list[Any] = [self._counts(branch) for branch in branches]
        ends: list[Any] = [None] * 3
        categories = []
        if kind == "threshold":
            ends = [from_json(column.type, fields[end]) for end in ("threshold", "lower", "upper")]
            _require(column.type.ordered, f"{column.name!r} has a threshold but no order")
            _require(ends[1] <= ends[0] < ends[2], "a threshold is not between its lower and upper")
        elif kind != "missing":
            for branch in branches:
                names = _typed(branch["categories"], list)
                categories.append(tuple(from_json(column.type, name) for name in names))
                own = missing == "own" and branch is branches[-1]
                _require(bool(names) != own, "a branch has the wrong categories")
            listed = list(chain(*categories))
            _require(len(set(listed)) == len(listed), "a category is in two branches")
        gain, score, rows, dropped = (
            _amount(fields[f]) for f in ("gain", "score", "rows", "dropped")
        )
        criterion = Criterion(fields["criterion"], self._fields["unit"])
        verdict = Verdict(criterion, gain, score, rows, dropped, _typed(fields["exact"], bool))
        question = Question(
            column,
            kind,
            counts,
            missing,
            ends[0],
            ends[1],
            ends[2],
            tuple(categories),
            missing_seen,
        )
        return make_split(question, verdict, self._classes, self._dialect)
