"""The SQL for one round of counting."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsplit.engines.protocol import carrier_dtype
from streamsplit.search.request import MISSING_CELL, Groups, Probe, Request, Scope
from streamsplit.values.types import Plain, ValueType

if TYPE_CHECKING:
    from streamsplit.engines.sql.engine import SqlEngine


class CountQuery:
    """Its aggregate has probe p, slot s, cell k, target y, count n, and value v or its extents."""

    def __init__(self, engine: "SqlEngine", request: Request, table: str) -> None:
        self._engine, self._request, self._table = engine, request, table

    def finished(self, counted: str) -> tuple[str, list[Any]]:
        """The query round an aggregate that gives the arrays of a `Batch`, and their types."""
        request = self._request
        value_type = request.probes[0].column.type
        weight = request.scope.weight
        outputs = ["p", "s", f"coalesce(CAST(k AS BIGINT), {MISSING_CELL}) AS cell"]
        outputs += [
            f"{self._label(request.scope)} AS label",
            f"CAST(n AS {self._engine.double_type}) AS total",
        ]
        dtypes = [np.int64] * 4 + [np.float64]
        if weight and weight.scale:
            outputs[-1] = f"CAST(n AS {self._engine.double_type}) + fraction AS total"
        if request.by_value:
            outputs.append(f"{self._engine.on_wire(value_type, 'v')} AS x")
            dtypes.append(carrier_dtype(value_type))
        elif request.extents:
            outputs += ["low", "high"]
            dtypes += [np.float64] * 2
        order = " ORDER BY p, s, v" if request.by_value else ""
        sql = f"SELECT {', '.join(outputs)} FROM ({counted}) AS counted{order}"

        return sql, dtypes

    def together(self) -> str:
        """All probes in one scan: each row is repeated once for each, numbered p."""
        request = self._request
        if len(request.probes) == 1:
            return self.alone(0)
        parts = zip(*(self._probe_sql(probe) for probe in request.probes), strict=True)
        cell, value, keep = (
            f"CASE p {' '.join(f'WHEN {i} THEN {sql}' for i, sql in enumerate(part))} END"
            for part in parts
        )
        numbers = self._engine.lookup(["p"], [str(i) for i in range(len(request.probes))])
        source = f"{self._rows()} CROSS JOIN {numbers}"
        return self._aggregate(source, "p", cell, value, keep)

    def alone(self, position: int) -> str:
        parts = self._probe_sql(self._request.probes[position])
        return self._aggregate(self._rows(), str(position), *parts)

    def _aggregate(self, source: str, probe: str, cell: str, value: str, keep: str) -> str:
        request, scope = self._request, self._request.scope
        keys = ["y"] + ["p"] * (probe == "p") + ["s"] * (scope.grouping != 0)
        outputs = [f"{probe} AS p", "s" if "s" in keys else "0 AS s", "y"]
        fields = [*keys]
        if request.by_value and not any(probe.key for probe in request.probes):
            outputs.append("CASE WHEN v IS NOT NULL THEN 0 END AS k")
        else:
            fields.append(f"{cell} AS k")
            keys.append("k")
            outputs.append("k")
        if request.by_value or request.extents:
            fields.append(f"{value} AS v")
            keys += ["v"] * request.by_value
            outputs.append("v" if request.by_value else "min(v) AS low, max(v) AS high")
        if not scope.weight or scope.weight.uniform:
            outputs.append("count(*) AS n")
        else:
            fields.append("w")
            whole = self._engine.floor("w")
            parts = f"sum({whole}) AS n, sum(w - {whole}) AS fraction"
            outputs.append(parts if scope.weight.scale else "sum(w) AS n")
        wanted = [keep] + ["s IS NOT NULL"] * ("s" in keys)
        rows = f"SELECT {', '.join(fields)} FROM {source}{where_all(wanted)}"
        return f"SELECT {', '.join(outputs)} FROM ({rows}) AS keyed GROUP BY {', '.join(keys)}"

    def _probe_sql(self, probe: Probe) -> tuple[str, str, str]:
        """Its cell, its value, and the test that keeps a row."""
        request, column, key, among = self._request, probe.column, probe.key, probe.among
        value = self._engine.carrier(column.type, column.alias)
        if key is None:
            cell = f"CASE WHEN {value} IS NOT NULL THEN 0 END"
        else:
            cell = self._engine.cell(column, key, probe.level, few=not (among or request.extents))
        tests = []
        if key and among:
            for operator, end in ((">=", among.low), ("<=", among.high)):
                if np.isfinite(end):
                    x = self._engine.compared_double(column)
                    tests.append(f"{x} {operator} {self._engine.dialect.double(end)}")
            code = self._engine.cell(column, key, among.level)
            if request.scope.slots > 1:
                code = f"CAST(s AS BIGINT) * {1 << among.level} + {code}"
            if among.codes[-1] - among.codes[0] < len(among.codes):
                tests.append(f"{code} BETWEEN {among.codes[0]} AND {among.codes[-1]}")
            else:
                tests.append(self._engine.is_member(code, ",".join(map(str, among.codes.tolist()))))
        value = value if request.by_value else self._engine.double(column)
        return cell, value, " AND ".join(tests) or "1 = 1"

    def _rows(self) -> str:
        """The rows in scope, with slot s, target y, weight w and the probed columns."""
        scope, source = self._request.scope, self._table
        target = self._engine.carrier(scope.target.type, scope.target.alias)
        if isinstance(scope.grouping, Groups):
            source += self._group_join(scope.grouping)
            slot = f"coalesce(g.slot, {scope.slots})"
        else:
            slot = self._engine.dialect.case(scope.grouping, str, lambda column: column.alias)
        fields = [f"{slot} AS s", f"{target} AS y"]
        fields += dict.fromkeys(probe.column.alias for probe in self._request.probes)
        tests = self._engine.having(scope.required)
        if scope.weight:
            weight = self._engine.double(scope.weight.column)
            tests.append(f"{weight} > 0")
            scale = scope.weight.scale
            fields.append(
                f"{weight} * {self._engine.dialect.double(scale)} AS w"
                if scale
                else f"{weight} AS w"
            )
        return f"(SELECT {', '.join(fields)} FROM {source}{where_all(tests)}) AS r"

    def _carried_literal(self, value_type: ValueType, plain: Plain) -> str:
        carried = value_type.carried(plain)
        if isinstance(carried, str):
            return self._engine.dialect.text(carried)
        if value_type.family == "float":
            return self._engine.dialect.double(carried)
        return (
            self._engine.dialect.literal(value_type, carried) if value_type.wide else str(carried)
        )

    def _label(self, scope: Scope) -> str:
        value_type = scope.target.type
        known = " ".join(
            f"WHEN y = {self._carried_literal(value_type, label)} THEN {position}"
            for position, label in enumerate(scope.classes)
        )
        return f"CASE {known} ELSE {len(scope.classes)} END"

    def _group_join(self, groups: Groups) -> str:
        """Joins by plain equality, which every planner can hash; a flag stands for NULL."""
        names, tests = ["slot"], []
        cells = [[str(slot) for slot in range(len(groups.keys))]]
        for i, (column, keys) in enumerate(
            zip(groups.columns, zip(*groups.keys, strict=True), strict=True)
        ):
            value = self._engine.carrier(column.type, f"t.{column.alias}")
            spelled = {k: self._carried_literal(column.type, k) for k in set(keys) - {None}}
            if spelled:
                stand_in = min(spelled.values())
                names.append(f"g{i}")
                cells.append([spelled.get(key, stand_in) for key in keys])
                tests.append(
                    f"g.g{i} = " + (f"coalesce({value}, {stand_in})" if None in keys else value)
                )
            if None in keys:
                names.append(f"n{i}")
                cells.append([str(int(key is None)) for key in keys])
                tests.append(f"g.n{i} = {null_flag(value)}")
        rows = [", ".join(row) for row in zip(*cells, strict=True)]
        return f" LEFT JOIN {self._engine.lookup(names, rows)} ON {' AND '.join(tests)}"


def null_flag(value: str) -> str:
    return f"CASE WHEN {value} IS NULL THEN 1 ELSE 0 END"


def where_all(tests: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(tests)}" if tests else ""
