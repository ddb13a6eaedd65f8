"""The inner steps of a request's SQL, which work on one row at a time. See `query.py`."""

import re
from collections.abc import Sequence

from streamsplit.engines.sql.spelling import Spelling, null_flag, where_all
from streamsplit.search.request import (
    Groups,
    RowPlan,
)
from streamsplit.search.terms import Digit, Formula, IntegerPart, Listed, Number, PerPart, PerSlot
from streamsplit.values.conditions import Condition, CutLookup
from streamsplit.values.types import Column


def aliases_in(sql: str, columns: Sequence[Column]) -> list[str]:
    """Returns the columns that some SQL may read. Binding all of a wide table's would take long."""
    words = set(re.findall(r"\bc\d+\b", sql))
    return [column.alias for column in columns if column.alias in words]


def alias_of(column: Column) -> str:
    return column.alias


def select_from(fields: Sequence[str], source: str) -> str:
    return f"SELECT {', '.join(fields) or '1 AS one'} FROM {source}"


def is_numbered_early(digit: Listed) -> bool:
    """Tells whether a digit is a few words, which are numbered before grouping.

    Text in a key makes every lookup slow.
    """
    return digit.column.type.textual and digit.size <= 3


def place_in_list(sql: Spelling, digit: Listed, carried: str) -> str:
    """Spells a value's place in the digit's list, or NULL if it is not listed."""
    literals = [sql.carried_literal(digit.column.type, value) for value in digit.values]
    tests = [f"WHEN {carried} = {literal} THEN {n}" for n, literal in enumerate(literals)]
    return f"CASE {' '.join(tests)} END"


class RowSteps:
    """The SQL steps `slotted` and `named`, which work out values for each row.

    It notes what the later steps use as they are spelled.
    """

    def __init__(self, sql: Spelling, plan: RowPlan) -> None:
        self._sql = sql
        self._plan = plan
        self._names: dict[str, str] = {}
        self._constants: dict[PerSlot, str] = {}
        self._lookups: dict[CutLookup, str] = {}

    def named(self, expression: str) -> str:
        return self._names.setdefault(expression, f"named{len(self._names)}")

    def measured(self, number: Number) -> str:
        """Spells a measure's number. Measures share operands, and take only the last step apart."""
        if not isinstance(number, Formula):
            return self.named(self._number(number))
        operands = [self.named(self._number(operand)) for operand in number.operands]
        return self._sql.step(number.step, operands)

    def digit(self, digit: Digit) -> str:
        if isinstance(digit, Listed):
            value = self._sql.carried(digit.column)
            return self.named(
                place_in_list(self._sql, digit, value) if is_numbered_early(digit) else value
            )
        number = self._number(digit.number)
        return self.named(f"CASE WHEN {number} < 0 THEN 1 WHEN {number} >= 0 THEN 0 END")

    def looked_up(self, lookup: CutLookup) -> str:
        """Returns the part that a lookup leads to. It is joined in the step `slotted`."""
        return self._lookups.setdefault(lookup, f"part{len(self._lookups)}")

    def _number(self, number: Number) -> str:
        sql = self._sql
        if isinstance(number, Formula):
            return sql.step(number.step, list(map(self._number, number.operands)))
        if isinstance(number, PerPart):
            constants = list(map(sql.dialect.double, number.values))
            return f"({sql.dialect.case(number.route, constants.__getitem__, alias_of)})"
        if isinstance(number, IntegerPart):
            whole = sql.carried(number.column)
            rest = f"CAST({whole} % {number.GRAIN} AS {sql.integer_type})"
            part = f"{whole if number.is_bulk else 0} - {rest}"
            return f"CAST({part} AS {sql.double_type})"
        if not isinstance(number, PerSlot):
            return sql.double(number)
        if (number.values == number.values[0]).all():
            return f"({sql.dialect.double(float(number.values[0]))})"
        return self._constants.setdefault(number, f"constant{len(self._constants)}")

    def source(self, table: str, columns: Sequence[Column], later_steps: str) -> str:
        """Returns a FROM item with every name given out so far, and the columns read later."""
        fields = ["slot", *self._lookups.values(), *aliases_in(later_steps, columns)]
        fields += [f"{expression} AS {name}" for expression, name in self._names.items()]
        slotted = self._slotted(table, aliases_in(" ".join(fields), columns))
        return f"({select_from(fields, slotted + self._constant_join())}) AS named"

    def _slotted(self, table: str, aliases: list[str]) -> str:
        plan = self._plan
        if isinstance(plan.slot, Groups):
            numbers = list(map(str, range(plan.slots)))
            table += self._group_join(plan.slot, {"number": numbers}, "listed")
            slot = f"coalesce(listed.number, {plan.slots})"
        else:
            slot = self._sql.dialect.case(plan.slot, str, alias_of)
        fields = [f"{slot} AS slot", *aliases]
        for lookup, name in self._lookups.items():
            join, part = self._lookup_join(lookup, f"of_{name}")
            table += join
            fields.append(f"{part} AS {name}")
        tests = self._sql.passing(plan.tests)
        if plan.draw:
            tests.append(self._sql.is_drawn(plan.draw))
        if plan.weight:
            tests.append(f"{self._sql.double(plan.weight)} > 0")
        return f"({select_from(fields, table)}{where_all(tests)}) AS slotted"

    def _constant_join(self) -> str:
        if not self._constants:
            return ""
        cells = [
            map(self._sql.dialect.double, constant.values.tolist()) for constant in self._constants
        ]
        slots = map(str, range(self._plan.slots))
        lines = [", ".join(line) for line in zip(slots, *cells, strict=True)]
        constants = self._sql.lookup(["number", *self._constants.values()], lines, "constants")
        return f" LEFT JOIN {constants} ON constants.number = slot"

    def _lookup_join(self, lookup: CutLookup, alias: str) -> tuple[str, str]:
        """Returns the join, and the expression for each row's part."""
        dialect = self._sql.dialect
        column = lookup.column
        cuts = lookup.spelled()
        fields = {
            "if_low": [str(cut.at_most) for cut in cuts],
            "if_high": [str(cut.above) for cut in cuts],
            "if_missing": [str(cut.missing) for cut in cuts],
        }
        is_missing = dialect.predicate(Condition.only_missing(column), column.alias)
        part = f"CASE WHEN {is_missing} THEN {alias}.if_missing"
        if any(cut.threshold is not None for cut in cuts):
            fields["threshold"] = [
                "NULL" if cut.threshold is None else dialect.typed(column.type, cut.threshold)
                for cut in cuts
            ]
            x = dialect.comparable(column.type, column.alias)
            part += f" WHEN {x} > {alias}.threshold THEN {alias}.if_high"
        groups = Groups(lookup.by, tuple(cut.keys for cut in cuts))
        return self._group_join(groups, fields, alias), f"{part} ELSE {alias}.if_low END"

    def _group_join(self, groups: Groups, fields: dict[str, list[str]], alias: str) -> str:
        """Gives each row its group's `fields`.

        Joins by plain equality, which every planner can hash; a flag stands for NULL.
        """
        names = list(fields)
        tests = []
        cells = list(fields.values())
        for i, column in enumerate(groups.columns):
            keys = [group[i] for group in groups.keys]
            value = self._sql.carried(column)
            present = {key for key in keys if key is not None}
            spelled = {key: self._sql.carried_literal(column.type, key) for key in present}
            if spelled:
                stand_in = min(spelled.values())
                names.append(f"key{i}")
                cells.append([stand_in if key is None else spelled[key] for key in keys])
                filled = f"coalesce({value}, {stand_in})" if None in keys else value
                tests.append(f"{alias}.key{i} = {filled}")
            if None in keys:
                names.append(f"is_null{i}")
                cells.append([str(int(key is None)) for key in keys])
                tests.append(f"{alias}.is_null{i} = {null_flag(value)}")
        lines = [", ".join(line) for line in zip(*cells, strict=True)]
        return f" LEFT JOIN {self._sql.lookup(names, lines, alias)} ON {' AND '.join(tests)}"
