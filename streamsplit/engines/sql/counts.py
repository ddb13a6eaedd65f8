"""The SQL for one round of counting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamsplit.engines.protocol import carrier_dtype
from streamsplit.engines.sql.spelling import Spelling, choose, null_flag, where_all
from streamsplit.search.request import MISSING_BUCKET, Batch, Consume, Groups, Probe, Request
from streamsplit.search.terms import Formula, Listed, Number, PerSlot
from streamsplit.values.types import Array, Column, ValueType


class CountQuery:
    """From the inside out: the rows in scope, each probe's part in them, and their aggregate.

    Values of different types cannot share a column, so there is one for each carrier.
    """

    def __init__(self, spelling: Spelling, request: Request, table: str) -> None:
        self._sql = spelling
        self._request = request
        self._table = table
        self._scope = request.scope
        self._target = request.scope.target
        self._probes = request.probes
        self._carriers: dict[str, ValueType] = {
            probe.column.type.carrier: probe.column.type for probe in self._probes if probe.by_value
        }
        self._values = [f"value{i}" for i in range(len(self._carriers))]
        self._extents = ["low", "high"] if any(probe.extents for probe in self._probes) else []

    def finished(self, counted: str) -> tuple[str, list[Any]]:
        """The query round an aggregate that gives what `deliver` takes, and its columns' types."""
        double = self._sql.double_type
        outputs = [
            "probe",
            "slot",
            f"coalesce(CAST(bucket AS BIGINT), {MISSING_BUCKET})",
            self._label_number(),
        ]
        for i, amount in enumerate(self._target.amounts):
            fraction = "" if amount.whole else f" + fraction{i}"
            outputs.append(f"CAST(total{i} AS {double}){fraction}")
        outputs += self._extents
        dtypes = [np.int64] * 4 + [np.float64] * (len(outputs) - 4)
        outputs += map(self._sql.on_wire, self._carriers.values(), self._values)
        dtypes += map(carrier_dtype, self._carriers.values())
        named = ", ".join(f"{output} AS output{i}" for i, output in enumerate(outputs))
        sql = f"SELECT {named} FROM ({counted}) AS counted"
        if self._values:
            # A user's connection may sort downwards by default.
            sql += (
                f" ORDER BY {', '.join(f'{name} ASC' for name in ('probe', 'slot', *self._values))}"
            )
        return sql, dtypes

    def deliver(self, arrays: list[Array], consume: Consume) -> None:
        probe_number, slot, bucket, label, *rest = arrays
        amounts = np.array(rest[: len(self._target.amounts)])
        rest = rest[len(self._target.amounts) :]
        values = dict(zip(self._carriers, rest[len(self._extents) :], strict=True))
        for position in np.flatnonzero(np.bincount(probe_number)).tolist():
            probe = self._probes[position]
            low = high = values[probe.column.type.carrier] if probe.by_value else bucket
            if probe.extents:
                low, high = rest[:2]
            batch = Batch(
                slot=slot, bucket=bucket, label=label, amounts=amounts, low=low, high=high
            )
            consume(position, batch[probe_number == position] if self._probes[1:] else batch)

    def together(self) -> str:
        """All probes in one scan: each row is repeated once for each."""
        if len(self._probes) == 1:
            return self.alone(0)
        numbers = self._sql.lookup(["probe"], [str(i) for i in range(len(self._probes))], "probes")
        return self._aggregate(f"{self._rows()} CROSS JOIN {numbers}", range(len(self._probes)))

    def alone(self, position: int) -> str:
        return self._aggregate(self._rows(), [position])

    def _aggregate(self, source: str, positions: Sequence[int]) -> str:
        probes = {position: self._probes[position] for position in positions}

        def per_probe(parts: dict[int, str]) -> str:
            return parts[positions[0]] if len(probes) == 1 else choose("probe", parts)

        # Constants stay out of GROUP BY, where each would widen the hash table's key.
        keys = {f"digit{i}": f"digit{i}" for i in range(len(self._target.digits))}
        outputs = list(keys)
        outputs.append("probe" if len(probes) > 1 else f"{positions[0]} AS probe")
        if len(probes) > 1:
            keys["probe"] = "probe"
        if self._scope.grouping != 0:
            keys["slot"] = "slot"
        outputs.append("slot" if "slot" in keys else "0 AS slot")
        for carrier, name in zip(self._carriers, self._values, strict=True):
            parts = {
                position: self._sql.carried(probe.column)
                for position, probe in probes.items()
                if probe.by_value and probe.column.type.carrier == carrier
            }
            if parts:
                keys[name] = per_probe(parts)
            outputs.append(name if parts else f"NULL AS {name}")
        if all(probe.by_value and not probe.key for probe in probes.values()):
            present = " OR ".join(f"{name} IS NOT NULL" for name in self._values if name in keys)
            outputs.append(f"CASE WHEN {present} THEN 0 END AS bucket")
        else:
            keys["bucket"] = per_probe({i: self._bucket(probe) for i, probe in probes.items()})
            outputs.append("bucket")
        fields = [f"{sql} AS {name}" for name, sql in keys.items()]
        numbers = {i: self._sql.double(p.column) for i, p in probes.items() if p.extents}
        if numbers:
            fields.append(f"{per_probe(numbers)} AS x")
            outputs.append("min(x) AS low, max(x) AS high")
        else:
            outputs += [f"NULL AS {name}" for name in self._extents]
        for i, amount in enumerate(self._target.amounts):
            if not amount.factor:
                outputs.append(f"count(*) AS total{i}")
                continue
            fields.append(f"amount{i}")
            whole = f"amount{i}" if amount.whole else self._sql.whole_part(f"amount{i}")
            outputs.append(f"sum({whole}) AS total{i}")
            if not amount.whole:
                outputs.append(f"sum(amount{i} - {whole}) AS fraction{i}")
        tests = ["slot IS NOT NULL"] if "slot" in keys else []
        if any(probe.survivors for probe in probes.values()):
            tests.append(per_probe({i: self._survives(probe) for i, probe in probes.items()}))
        rows = f"SELECT {', '.join(fields)} FROM {source}{where_all(tests)}"
        return f"SELECT {', '.join(outputs)} FROM ({rows}) AS keyed GROUP BY {', '.join(keys)}"

    def _bucket(self, probe: Probe) -> str:
        if probe.key is None:
            return f"CASE WHEN {self._sql.carried(probe.column)} IS NOT NULL THEN 0 END"
        is_narrow = not (probe.survivors or probe.extents)
        return self._sql.bucket(probe.column, probe.key, probe.level, is_narrow)

    def _survives(self, probe: Probe) -> str:
        survivors = probe.survivors
        column = probe.column
        if not survivors or not probe.key:
            return "1 = 1"
        tests = [
            f"{self._sql.compared_double(column)} {operator} {self._sql.dialect.double(end)}"
            for operator, end in ((">=", survivors.low), ("<=", survivors.high))
            if np.isfinite(end)
        ]
        code = self._sql.bucket(column, probe.key, survivors.level)
        codes = survivors.codes
        if self._scope.slots > 1:
            code = f"CAST(slot AS BIGINT) * {1 << survivors.level} + {code}"
        if codes[-1] - codes[0] < len(codes):
            tests.append(f"{code} BETWEEN {codes[0]} AND {codes[-1]}")
        else:
            tests.append(self._sql.is_member(code, ",".join(map(str, codes.tolist()))))
        return " AND ".join(tests)

    def _rows(self) -> str:
        """The rows in scope, with their slot, label, amounts and probed columns."""
        scope = self._scope
        target = self._target
        sql = self._sql
        probed = list(dict.fromkeys(probe.column.alias for probe in self._probes))
        source = self._table
        if isinstance(scope.grouping, Groups):
            source += self._group_join(scope.grouping)
            slot = f"coalesce(listed.number, {scope.slots})"
        else:
            slot = sql.dialect.case(scope.grouping, str, lambda column: column.alias)
        tests = sql.passing(scope.tests)
        if scope.weight:
            tests.append(f"{sql.double(scope.weight)} > 0")
        read = list(probed)
        per_slot: dict[str, Array] = {}

        def constant(values: Array) -> str:
            if (values == values[0]).all():
                return f"({sql.dialect.double(float(values[0]))})"
            per_slot[f"constant{len(per_slot)}"] = values
            return f"constant{len(per_slot) - 1}"

        def spelled(number: Number) -> str:
            if isinstance(number, Formula):
                return sql.step(number.step, list(map(spelled, number.operands)))
            if isinstance(number, PerSlot):
                return constant(number.values)
            assert isinstance(number, Column)
            read.append(number.alias)
            return sql.double(number)

        fields = ["slot", *probed]
        for i, digit in enumerate(target.digits):
            if isinstance(digit, Listed):
                read.append(digit.column.alias)
                fields.append(f"{sql.carried(digit.column)} AS digit{i}")
            else:
                x = spelled(digit.number)
                fields.append(f"CASE WHEN {x} < 0 THEN 1 WHEN {x} >= 0 THEN 0 END AS digit{i}")
        for i, measure in enumerate(target.measures):
            if measure.number:
                fields.append(f"{spelled(measure.number)} AS amount{i}")
        aliases = ", ".join(dict.fromkeys(read))
        source = f"(SELECT {slot} AS slot, {aliases} FROM {source}{where_all(tests)}) AS slotted"
        if per_slot:
            columns = [map(sql.dialect.double, values.tolist()) for values in per_slot.values()]
            lines = [
                ", ".join(line) for line in zip(map(str, range(scope.slots)), *columns, strict=True)
            ]
            constants = sql.lookup(["number", *per_slot], lines, "constants")
            source += f" LEFT JOIN {constants} ON constants.number = slot"
        return f"(SELECT {', '.join(fields)} FROM {source}) AS scoped"

    def _label_number(self) -> str:
        """Classes are numbered after grouping, when there are few rows left to do it for."""
        label = "0"
        for i, digit in enumerate(self._target.digits):
            place = f"digit{i}"
            if isinstance(digit, Listed):
                literals = [self._sql.carried_literal(digit.column.type, v) for v in digit.values]
                known = [f"WHEN digit{i} = {value} THEN {n}" for n, value in enumerate(literals)]
                place = f"CASE {' '.join(known)} END"
            label = f"({label}) * {digit.size} + {place}"
        return f"coalesce({label}, {self._target.labels})"

    def _group_join(self, groups: Groups) -> str:
        """Joins by plain equality, which every planner can hash; a flag stands for NULL."""
        names = ["number"]
        tests = []
        cells = [[str(slot) for slot in range(len(groups.keys))]]
        for i, (column, keys) in enumerate(
            zip(groups.columns, zip(*groups.keys, strict=True), strict=True)
        ):
            value = self._sql.carried(column)
            spelled = {k: self._sql.carried_literal(column.type, k) for k in set(keys) - {None}}
            if spelled:
                stand_in = min(spelled.values())
                names.append(f"key{i}")
                cells.append([spelled.get(key, stand_in) for key in keys])
                filled = f"coalesce({value}, {stand_in})" if None in keys else value
                tests.append(f"listed.key{i} = {filled}")
            if None in keys:
                names.append(f"is_null{i}")
                cells.append([str(int(key is None)) for key in keys])
                tests.append(f"listed.is_null{i} = {null_flag(value)}")
        lines = [", ".join(line) for line in zip(*cells, strict=True)]
        return f" LEFT JOIN {self._sql.lookup(names, lines, 'listed')} ON {' AND '.join(tests)}"
