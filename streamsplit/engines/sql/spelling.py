"""The expressions that counting needs, which each SQL engine may spell its own way."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence

from streamsplit.search.key import Key
from streamsplit.search.request import Draw
from streamsplit.search.terms import SQUARED_SIZES, Step
from streamsplit.values.conditions import Condition
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import Column, Plain, ValueType


def aliased(columns: Sequence[Column]) -> str:
    return ", ".join(column.alias for column in columns)


def filtered(relation: str, where: str | None) -> str:
    """Spells a SELECT of the relation's rows that pass `where`.

    The line breaks keep a trailing comment in the user's SQL from swallowing ours.
    """
    return f"SELECT * FROM (\n{relation}\n) AS source" + (f" WHERE (\n{where}\n)" if where else "")


def table_of(relation: str, where: str | None, width: int) -> str:
    return f"({filtered(relation, where)}) AS t({', '.join(f'c{i}' for i in range(width))})"


def null_flag(value: str) -> str:
    return f"CASE WHEN {value} IS NULL THEN 1 ELSE 0 END"


def where_all(tests: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(tests)}" if tests else ""


class Spelling(ABC):
    """Standard SQL for each expression. An engine overrides those that it spells otherwise."""

    dialect: Dialect
    double_type = "DOUBLE"
    integer_type = "BIGINT"
    text_type = "VARCHAR"

    @abstractmethod
    def carrier(self, value_type: ValueType, x: str) -> str:
        """Spells the carrier form, with NaN as NULL. A wide type stays as it is."""

    def known(self, column: Column) -> str:
        """Spells the column, with NULL for the values that count as missing."""
        is_marker = self.dialect.is_marker(column, column.alias)
        return f"(CASE WHEN NOT {is_marker} THEN {column.alias} END)" if is_marker else column.alias

    def carried(self, column: Column) -> str:
        return self.carrier(column.type, self.known(column))

    def carried_literal(self, value_type: ValueType, plain: Plain) -> str:
        carried = value_type.carried(plain)
        if isinstance(carried, str):
            return self.dialect.text(carried)
        if value_type.family == "float":
            return self.dialect.double(carried)
        return self.dialect.literal(value_type, carried) if value_type.wide else str(carried)

    def on_wire(self, value_type: ValueType, carried: str) -> str:
        return f"CAST({carried} AS {self.text_type})" if value_type.wide else carried

    def double(self, column: Column) -> str:
        value = self.carried(column)
        return value if column.type.family == "float" else f"CAST({value} AS {self.double_type})"

    def compared_double(self, column: Column) -> str:
        """Spells the column as a double that the engine can push down to its reader or an index."""
        return column.alias if column.type.family == "float" else self.double(column)

    def offset(self, column: Column, centre: float, width: float) -> str:
        """Spells how far x lies from the centre of a bucket map's term."""
        return f"({self.double(column)} - ({self.dialect.double(centre)}))"

    def bucket(self, column: Column, key: Key, level: int, is_narrow: bool = False) -> str:
        """Spells `Key.position`, rounded down; NULL for a missing value."""
        number = self.dialect.double
        reach = key.reach(level)
        terms = [number(reach * len(key.terms))]
        for centre, width in key.terms:
            offset = self.offset(column, centre, width)
            swing = f"{number(reach)} - {number(reach * width)} / (abs({offset}) + {number(width)})"
            terms.append(f"{self.sign(offset)} * ({swing})")
        return self.as_integer(self.floor(" + ".join(terms)), is_narrow and level <= 16)

    def as_integer(self, number: str, fits_16_bits: bool) -> str:
        return f"CAST({number} AS {self.integer_type})"

    def sign(self, number: str) -> str:
        return f"sign({number})"

    def floor(self, number: str) -> str:
        """Spells the floor of a number from 0 to 2**53."""
        return f"floor({number})"

    def whole_part(self, number: str) -> str:
        """Spells `floor` as a double, whose sum cannot overflow."""
        return f"CAST({self.floor(number)} AS {self.double_type})"

    def choose(self, number: str, outcomes: dict[int, str]) -> str:
        tests = " ".join(f"WHEN {i} THEN {sql}" for i, sql in outcomes.items())
        return f"CASE {number} {tests} END"

    def ascending(self, name: str, value_type: ValueType | None) -> str:
        """Spells an ascending ORDER BY term, with NULL last.

        A user's connection may sort downwards by default.
        """
        return f"{name} ASC NULLS LAST"

    def is_member(self, code: str, codes: str) -> str:
        return f"{code} IN ({codes})"

    def lookup(self, names: Sequence[str], lines: Sequence[str], alias: str) -> str:
        return f"(VALUES {', '.join(f'({line})' for line in lines)}) AS {alias}({', '.join(names)})"

    def passing(self, tests: Sequence[Condition]) -> list[str]:
        return [f"({self.dialect.predicate(test, test.column.alias)})" for test in tests]

    def is_drawn(self, draw: Draw) -> str:
        """Spells the test that a `Draw` describes."""
        number = self.dialect.double
        column = draw.column
        if column.type.carrier == "text":
            text = self.on_wire(column.type, self.carried(column))
            last, first = (self._word(text, start) for start in (f"{self.length(text)} - 3", "1"))
            code = f"({last} + 3 * {first})"
        else:
            periods = f"(abs({self.double(column)}) / {number(draw.PERIOD)})"
            code = f"({periods} - {self.floor(periods)}) * {number(draw.PERIOD)}"
        turns = f"({code} * {number(draw.STEP)} + {number(0.5)})"
        is_low = f"{turns} - {self.floor(turns)} < {number(draw.share)}"
        return f"({self.carried(column)} IS NULL OR {is_low})"

    def _word(self, text: str, start: str) -> str:
        four = self.substring(text, start, 4)
        codes = (self.first_code(self.substring(four, str(k), 1)) for k in range(1, 5))
        digits = (f"{code} * {self.dialect.double(256.0**k)}" for k, code in enumerate(codes))
        is_plain = f"{self.length(text)} >= 4 AND {self.byte_length(four)} = 4"
        return f"CASE WHEN {is_plain} THEN {' + '.join(digits)} ELSE 0 END"

    def length(self, text: str) -> str:
        return f"length({text})"

    def byte_length(self, text: str) -> str:
        return f"octet_length({text})"

    def substring(self, text: str, start: str, size: int) -> str:
        """Spells some characters of a text, counted from 1."""
        return f"substr({text}, {start}, {size})"

    def first_code(self, text: str) -> str:
        return f"ascii({text})"

    def step(self, step: Step, operands: Sequence[str]) -> str:
        """Spells a formula's step. NULL is a missing number."""
        x = operands[0]
        match step:
            case "minus":
                return f"({x} - {operands[1]})"
            case "times":
                return f"({' * '.join(operands)})"
            case "times_or_zero":
                return f"coalesce({' * '.join(operands)}, 0)"
            case "abs" | "round":
                return f"{step}({x})"
            case "square":
                least, most = map(self.dialect.double, SQUARED_SIZES)
                return f"CASE WHEN abs({x}) BETWEEN {least} AND {most} THEN {x} * {x} ELSE 0 END"
            case "fraction":
                # From 2**52 on a double has no fraction, and some engines' floor would overflow.
                return f"CASE WHEN {x} > 0 AND {x} < {2**52} THEN {x} - {self.floor(x)} ELSE 0 END"
            case "if_positive":
                return f"CASE WHEN {x} > 0 THEN {operands[1]} END"
            case "is_invalid":
                largest = self.dialect.double(sys.float_info.max)
                return f"CASE WHEN abs({x}) <= {largest} THEN 0 ELSE 1 END"
