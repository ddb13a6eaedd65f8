"""The SQL for a request, in named steps from the inside out.

`slotted` has the wanted rows with their slots. `named` adds their labels, and whatever is used
more than once. `keyed` has each grouping's keys and measures, and `counted` adds those up.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamsplit.engines.protocol import carrier_dtype
from streamsplit.engines.sql.row_steps import (
    RowSteps,
    alias_of,
    is_numbered_early,
    place_in_list,
    select_from,
)
from streamsplit.engines.sql.spelling import Spelling, null_flag, where_all
from streamsplit.search.request import (
    NO_PART,
    Bucket,
    Carried,
    Consume,
    Grouping,
    GroupKey,
    Lines,
    Part,
    Request,
    UnlistedError,
    Value,
)
from streamsplit.search.terms import Listed, Number
from streamsplit.values.conditions import FirstMatch, Fork, Total
from streamsplit.values.types import Array, Column, ValueType

# DuckDB nests the branches of a union, and refuses a depth of 1,000.
_MOST_BRANCHES = 500


class CountQuery:
    """The SQL for a request (the steps `keyed` and `counted`), and the reading of its result.

    Groupings share the result's columns where their keys have the same place and carrier.
    """

    def __init__(self, sql: Spelling, request: Request, columns: Sequence[Column]) -> None:
        self._sql = sql
        self._request = request
        self._plan = request.plan
        self._columns = columns
        # For each column of the result, what it holds for the grouping at each position.
        self._keys: dict[str, dict[int, GroupKey]] = {}
        self._extremes: dict[str, dict[int, Number]] = {}
        self._value_types: dict[str, ValueType] = {}
        for position, grouping in enumerate(request.groupings):
            for name, key in _key_names(grouping).items():
                self._keys.setdefault(name, {})[position] = key
                if isinstance(key, Value):
                    self._value_types[name] = key.column.type
            for name, extreme in zip(_extreme_names(grouping), grouping.extremes, strict=True):
                self._extremes.setdefault(name, {})[position] = extreme.number
        self._outputs = self._result_columns()

    def counted(self, table: str, positions: Sequence[int]) -> str:
        """Spells the aggregate of some groupings in one scan, repeating each row once for each."""
        rows = RowSteps(self._sql, self._plan)
        keys = self._key_fields(rows, positions)
        measures, aggregates = self._measure_fields(rows, positions)
        fields = [f"{expression} AS {name}" for name, expression in (keys | measures).items()]
        where = where_all(self._tests(positions))
        source = rows.source(table, self._columns, " ".join([*fields, where]))
        if len(positions) > 1:
            source += f" CROSS JOIN {self._sql.lookup(['branch'], list(map(str, positions)), 'b')}"
        keyed = f"({select_from(fields, source)}{where}) AS keyed"
        # Constants stay out of GROUP BY, where each would widen the hash table's key.
        constants = {"branch": str(positions[0]), "slot": "0"} | dict.fromkeys(self._keys, "NULL")
        outputs = [
            name if name in keys else f"{constants[name]} AS {name}" for name in constants | keys
        ]
        group_by = f" GROUP BY {', '.join(keys)}" if keys else ""
        return select_from(outputs + aggregates, keyed) + group_by

    @property
    def has_branches_apart(self) -> bool:
        """Whether the groupings share no key, and so could each read a column of their own."""
        groupings = self._request.groupings
        keys = [key for grouping in groupings for key in grouping.keys]
        return len(set(keys)) == len(keys) and 1 < len(groupings) <= _MOST_BRANCHES

    def counted_apart(self, table: str) -> str:
        """Spells each grouping as a branch of a UNION ALL.

        This suits rows that are stored by column, where the branches together make one scan.
        """
        positions = range(len(self._request.groupings))
        return " UNION ALL ".join(self.counted(table, [i]) for i in positions)

    def _per_branch(self, expressions: dict[int, str], positions: Sequence[int]) -> str:
        if len(expressions) == len(positions) and len(set(expressions.values())) == 1:
            return expressions[positions[0]]
        return self._sql.choose("branch", expressions)

    def _key_fields(self, rows: RowSteps, positions: Sequence[int]) -> dict[str, str]:
        fields = {f"digit{i}": rows.digit(digit) for i, digit in enumerate(self._plan.digits)}
        if len(positions) > 1:
            fields["branch"] = "branch"
        if self._plan.slot != 0:
            fields["slot"] = "slot"
        for name, keys in self._keys.items():
            branch_keys = {position: keys[position] for position in positions if position in keys}
            if len(branch_keys) == len(positions) > 1 and len(set(branch_keys.values())) == 1:
                fields[name] = rows.named(self._key(rows, branch_keys[positions[0]], positions[0]))
            elif branch_keys:
                fields[name] = self._per_branch(
                    {i: self._key(rows, k, i) for i, k in branch_keys.items()}, positions
                )
        return fields

    def _key(self, rows: RowSteps, key: GroupKey, position: int) -> str:
        sql = self._sql
        if isinstance(key, Value):
            return sql.carried(key.column)
        if isinstance(key, Part):
            if isinstance(key.route, Fork) and key.route.lookup:
                return rows.looked_up(key.route.lookup)
            if isinstance(key.route, Fork | Total | FirstMatch):
                return sql.dialect.case(key.route, str, alias_of)
            return str(NO_PART if key.route is None else key.route)
        if key.key is None:
            return f"CASE WHEN {sql.carried(key.column)} IS NOT NULL THEN 0 END"
        is_narrow = not (key.survivors or self._request.groupings[position].extremes)
        return sql.bucket(key.column, key.key, key.level, is_narrow)

    def _measure_fields(
        self, rows: RowSteps, positions: Sequence[int]
    ) -> tuple[dict[str, str], list[str]]:
        """Returns the fields of `keyed`, and the aggregates over them."""
        fields = {}
        aggregates = []
        for i, measure in enumerate(self._plan.sums):
            name = f"sum{i}"
            whole = self._sql.whole_part(name) if measure.in_parts else name
            total = f"sum({whole})" if measure.number else "count(*)"
            fraction = f" + sum({name} - {whole})" if measure.number and measure.in_parts else ""
            aggregates.append(f"CAST({total} AS {self._sql.double_type}){fraction} AS total{i}")
            if measure.number:
                fields[name] = rows.measured(measure.number)
        for name, numbers in self._extremes.items():
            branch_numbers = {i: rows.measured(numbers[i]) for i in positions if i in numbers}
            if branch_numbers:
                fields[f"of_{name}"] = self._per_branch(branch_numbers, positions)
            which = name.partition("_")[0]
            aggregates.append(
                f"{which}(of_{name}) AS {name}" if branch_numbers else f"NULL AS {name}"
            )
        return fields, aggregates

    def _tests(self, positions: Sequence[int]) -> list[str]:
        tests = ["slot IS NOT NULL"] if self._plan.slot != 0 else []
        groupings = {position: self._request.groupings[position] for position in positions}
        if any(grouping.survivors for grouping in groupings.values()):
            branch_tests = {i: self._survives(grouping.bucket) for i, grouping in groupings.items()}
            tests.append(self._per_branch(branch_tests, positions))
        return tests

    def _survives(self, bucket: Bucket | None) -> str:
        if not bucket or not bucket.survivors or not bucket.key:
            return "1 = 1"
        sql = self._sql
        survivors = bucket.survivors
        tests = [
            f"{sql.compared_double(bucket.column)} {operator} {sql.dialect.double(end)}"
            for operator, end in ((">=", survivors.low), ("<=", survivors.high))
            if np.isfinite(end)
        ]
        code = sql.bucket(bucket.column, bucket.key, survivors.level)
        codes = survivors.codes
        if self._plan.slots > 1:
            code = f"CAST(slot AS {sql.integer_type}) * {1 << survivors.level} + {code}"
        if codes[-1] - codes[0] < len(codes):
            tests.append(f"{code} BETWEEN {codes[0]} AND {codes[-1]}")
        else:
            tests.append(sql.is_member(code, ",".join(map(str, codes.tolist()))))
        return " AND ".join(tests)

    def _result_columns(self) -> dict[str, tuple[str, Any]]:
        """Returns the expression and the numpy type of each column of the result."""
        outputs: dict[str, tuple[str, Any]] = {}
        if len(self._request.groupings) > 1:
            outputs["branch"] = ("branch", np.int64)
        if self._plan.slot != 0:
            outputs["slot"] = ("slot", np.int64)
        if self._plan.digits:
            outputs["label"] = (self._label(), np.int64)
        for name in self._keys:
            if value_type := self._value_types.get(name):
                outputs[name] = (self._sql.on_wire(value_type, name), carrier_dtype(value_type))
                outputs[f"no_{name}"] = (null_flag(name), np.int64)
            else:
                number = f"CAST({name} AS {self._sql.integer_type})"
                outputs[name] = (f"coalesce({number}, {NO_PART})", np.int64)
        totals = [f"total{i}" for i in range(len(self._plan.sums))]
        return outputs | {name: (name, np.float64) for name in (*totals, *self._extremes)}

    def _label(self) -> str:
        """Spells a line's label from its digits.

        Most listed values are numbered after grouping, when few rows are left to do it for.
        """
        label = "0"
        for i, digit in enumerate(self._plan.digits):
            place = f"digit{i}"
            if isinstance(digit, Listed) and not is_numbered_early(digit):
                place = place_in_list(self._sql, digit, place)
            label = f"({label}) * {digit.size} + {place}"
        return f"coalesce({label}, {self._plan.labels})"

    def finished(self, counted: str) -> tuple[str, list[Any]]:
        """Wraps an aggregate in the query that `deliver` reads; also returns its columns' types."""
        outputs = self._outputs.values()
        fields = [f"{expression} AS output{i}" for i, (expression, _) in enumerate(outputs)]
        sql = select_from(fields, f"({counted}) AS counted")
        groupings = self._request.groupings
        if any(grouping.ordered for grouping in groupings):
            names = ["branch"] if len(groupings) > 1 else []
            names += ["slot"] if self._plan.slot != 0 else []
            names += sorted(self._value_types)
            order = [self._sql.ascending(n, self._value_types.get(n)) for n in names or ["slot"]]
            sql += f" ORDER BY {', '.join(order)}"
        if self._request.most is not None:
            sql += f" LIMIT {self._request.most}"
        return sql, [dtype for _, dtype in outputs]

    def deliver(self, arrays: list[Array], consume: Consume) -> None:
        # What is the same in every line is not sent.
        result = {name: np.zeros(len(arrays[0]), np.int64) for name in ("branch", "slot", "label")}
        result |= zip(self._outputs, arrays, strict=True)
        if (result["label"] >= self._plan.labels).any():
            raise UnlistedError
        if (result["slot"] >= self._plan.slots).any():
            raise UnlistedError
        groupings = self._request.groupings
        for position in np.flatnonzero(np.bincount(result["branch"])).tolist():
            positions = np.flatnonzero(result["branch"] == position) if len(groupings) > 1 else None
            consume(position, self._lines(groupings[position], result, positions))

    def _lines(
        self, grouping: Grouping, result: dict[str, Array], positions: Array | None
    ) -> Lines:
        def column(name: str) -> Array:
            return result[name] if positions is None else result[name][positions]

        keys = [
            Carried(column(name), column(f"no_{name}") == 1)
            if isinstance(key, Value)
            else Carried.of_numbers(column(name))
            for name, key in _key_names(grouping).items()
        ]
        return Lines(
            slot=column("slot"),
            label=column("label"),
            keys=keys,
            sums=np.array([column(f"total{i}") for i in range(len(self._plan.sums))]),
            extremes=list(map(column, _extreme_names(grouping))),
        )


def _key_names(grouping: Grouping) -> dict[str, GroupKey]:
    """Returns the result's columns for a grouping's keys. The names sort by place."""
    names = {}
    for place, key in enumerate(grouping.keys):
        kind = re.sub(r"\W", "_", key.column.type.carrier) if isinstance(key, Value) else "number"
        names[f"key{place:04}_{kind}"] = key
    return names


def _extreme_names(grouping: Grouping) -> list[str]:
    return [f"{extreme.which}_{place}" for place, extreme in enumerate(grouping.extremes)]
