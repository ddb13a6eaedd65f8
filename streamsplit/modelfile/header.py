"""What every model remembers of how it was made, and the fields of its file that hold that."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType

from streamsplit.databases.dialects import dialect_named
from streamsplit.display.outcomes import Classes, Numbers, Outcome
from streamsplit.evidence.size import Evidence
from streamsplit.modelfile.fields import (
    Count,
    FileFields,
    JsonValue,
    NewerFormatError,
    Positive,
    decoded,
    require,
)
from streamsplit.modelfile.notes import Written
from streamsplit.table.opening import Table
from streamsplit.values.dialects import Dialect
from streamsplit.values.public import from_json
from streamsplit.values.types import Column, Notation, ValueType

# A tree's file has no field `model`.
_UNTAGGED = "tree"
_Factor = Annotated[float, Meta(ge=1, le=1e300)]


@dataclass(frozen=True)
class ModelKind:
    """What tells the files of one kind of model from the others."""

    tag: str
    """Its value of the field `model`: the name of its class in lower case, as `load` expects."""
    noun: str
    """What messages call it, as in "a tree"."""
    newest_format: int
    answer_first: bool = False
    """Whether its own fields stand before the rest of the header, for a person to read first."""


class _Version(FileFields):
    """A file's format number. It is read first, as a newer format may change any other field."""

    format: Annotated[int, Meta(ge=1)]


class Header(FileFields, kw_only=True):
    """The fields that the file of every model has. docs/models.md describes them."""

    format: int
    model: str | None = None
    target: str
    target_type: str
    classes: list[JsonValue]
    dialect: str
    na: list[str] = []
    required: list[str] = []
    weight: str | None = None
    count: str | None = None
    row_weights: list[Positive] = []
    entity: str | UnsetType | None = UNSET
    effective_rows: Count | None = None
    design_effect: _Factor = 1.0
    entity_rows: _Factor = 1.0
    notations: dict[str, Written] = {}


@dataclass(frozen=True)
class FitInfo:
    """What every model remembers of how it was made."""

    outcome: Outcome
    dialect: Dialect
    na: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """The columns that a row had to have, or else it was left out."""
    weight: str | None = None
    """The column of weights or counts."""
    notations: Mapping[str, Notation] = field(default_factory=dict)
    """How its file wrote the columns of numbers that are no features, such as the weight."""

    @staticmethod
    def of(table: Table, outcome: Outcome, required: Sequence[Column] = ()) -> "FitInfo":
        names = tuple(column.name for column in required)
        weight = table.weight.name if table.weight else None
        others = filter(None, (table.target, table.weight, *table.amounts.values()))
        notations = {c.name: c.notation for c in others if c.notation != Notation()}
        return FitInfo(outcome, table.dialect, table.settings.na, names, weight, notations)

    @property
    def is_counted(self) -> bool:
        """Whether `weight` counts rows, as whole weights did before 0.2.0."""
        return self.weight is not None and not self.outcome.evidence.row_weights

    @property
    def class_outcome(self) -> Classes:
        """The outcome of a model whose target cannot be a number."""
        assert isinstance(self.outcome, Classes)
        return self.outcome

    def facts(self) -> list[tuple[str, str]]:
        """Lists these settings, for the model's report."""
        outcome = self.outcome
        facts = {
            "target": outcome.column.name,
            "its classes": ", ".join(outcome.texts),
            f"each row's {'count' if self.is_counted else 'weight'}": self.weight or "1",
            "entity": outcome.evidence.entity or "",
            "read as missing": ", ".join(self.na),
            "rows left out if they lack": ", ".join(self.required),
            "SQL dialect": self.dialect.name,
        }
        return [pair for pair in facts.items() if pair[1]]

    def header(self, kind: ModelKind, format: int) -> Header:
        outcome = self.outcome
        evidence = outcome.evidence
        return Header(
            format=format,
            model=None if kind.tag == _UNTAGGED else kind.tag,
            target=outcome.column.name,
            target_type=str(outcome.column.type),
            classes=list(outcome.json),
            dialect=self.dialect.name,
            na=list(self.na),
            required=list(self.required),
            weight=self.weight,
            # Releases before 0.2.0 read a count rightly as the weight.
            count=None if outcome.weighted else self.weight,
            row_weights=list(evidence.row_weights),
            entity=UNSET if evidence.effective_rows is None else evidence.entity,
            effective_rows=evidence.effective_rows,
            design_effect=evidence.design_effect,
            entity_rows=evidence.entity_rows,
            notations={name: Written(**asdict(how)) for name, how in self.notations.items()},
        )

    @staticmethod
    def read(fields: Any, kind: ModelKind) -> "FitInfo":
        """Reads the header of a file that must be of this kind."""
        require(model_tag(fields) == kind.tag, "it is another kind of model; use load")
        _check_format(decoded(fields, _Version).format, kind)
        header = decoded(fields, Header)
        value_type = ValueType.parse(header.target_type)
        classes: list[Any] = [from_json(value_type, name) for name in header.classes]
        require(classes == sorted(set(classes)), "its classes are not sorted and distinct")
        require(
            len(header.row_weights) in (0, len(classes) or 1),
            "its row weights do not match its classes",
        )
        outcome = (Classes if classes else Numbers)(
            Column(header.target, -1, value_type),
            header.count is None and (header.weight is not None or _is_weighted(fields)),
            tuple(classes),
            Evidence(
                tuple(header.row_weights),
                header.entity or None,
                header.design_effect,
                header.entity_rows,
                header.effective_rows,
            ),
        )
        return FitInfo(
            outcome,
            dialect_named(header.dialect),
            tuple(header.na),
            tuple(header.required),
            header.count or header.weight,
            {name: note.notation for name, note in header.notations.items()},
        )

    def read_event(self, positive: JsonValue) -> int:
        """Returns the position among the classes of the one that a file names."""
        event = from_json(self.outcome.column.type, positive)
        require(event in self.outcome.classes, f"{positive!a:.40} is no class")
        return self.outcome.classes.index(event)

    def read_counts(self, counts: list[Count]) -> list[float]:
        require(len(counts) == len(self.outcome.classes), "its counts do not match its classes")
        decoded([sum(counts)], list[Count])
        return counts


def model_tag(fields: Any) -> str:
    """Tells which kind of model some parsed JSON holds."""
    fields = decoded(fields, dict[str, Any])
    is_report = "cuts" in fields and "format" not in fields
    require(
        not is_report, "these bins lack their feature's type; make them again with this release"
    )
    return decoded(fields.get("model", _UNTAGGED), str)


def _check_format(found: int, kind: ModelKind) -> None:
    if found > kind.newest_format:
        raise NewerFormatError(
            f"{kind.noun} of format {found}, and this release reads up to format "
            f"{kind.newest_format}"
        )


def _is_weighted(fields: Any) -> bool:
    """Tells by fractional counts whether a file that names no weight had one."""
    if isinstance(fields, list):
        return any(map(_is_weighted, fields))
    if not isinstance(fields, dict):
        return False
    inner = (fields.get(name) for name in ("root", "split", "features", "bins"))
    return isinstance(fields.get("rows"), float) or any(map(_is_weighted, inner))
