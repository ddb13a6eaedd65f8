"""The Model seam: conditions that send each row to a part. All else follows from those."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, ClassVar, Literal, Self, Unpack

from streamsplit.check.count import check
from streamsplit.check.file import read_holdout
from streamsplit.check.metrics import glossary
from streamsplit.check.reference import Reference
from streamsplit.check.requirements import judged, requirements_of
from streamsplit.check.result import Checks
from streamsplit.check.text import entity_text, holdout_view
from streamsplit.databases.dialects import chosen_dialect
from streamsplit.display.report import Section
from streamsplit.display.result import PlottedResult
from streamsplit.display.view import View
from streamsplit.errors import RequirementError, UsageError, flag
from streamsplit.keywords import public
from streamsplit.modelfile.fields import FileFields, encoded
from streamsplit.modelfile.header import FitInfo, ModelKind
from streamsplit.modelfile.provenance import made_by, made_facts, read_made, short_hash
from streamsplit.options import (
    BinValue,
    CheckOptions,
    IfExists,
    Names,
    Settings,
    SourceOptions,
    as_names,
    check_choice,
    check_number,
)
from streamsplit.origin import Origin
from streamsplit.predict.columns import NewColumn, refuse_for_sql, stamp_columns
from streamsplit.predict.matching import columns_of
from streamsplit.predict.output import as_sql, to_table
from streamsplit.predict.rows import predict
from streamsplit.predict.unseen import UnseenRows
from streamsplit.sinks.destination import Destination
from streamsplit.values.dialects import DUCKDB, Dialect


class Model(PlottedResult):
    """What can be applied and checked. `save` writes it as JSON, which `streamsplit.load` reads.

    Two models are equal if their files are, apart from `made`.
    """

    model_kind: ClassVar[ModelKind]
    sql_values: ClassVar[tuple[str, ...]] = ()
    """What `value=` may choose for its SQL. The first is the default."""
    holdout: Checks | None = None
    """What `check` gave for the rows that were held out, if any were."""

    made: dict[str, Any] | None = None
    """The release, command, source and options that made it. Files from before 0.2.0 do not say."""

    @property
    def id(self) -> str:
        """A short hash of what it computes, the same for each model that adds the same columns."""
        columns = () if self.unusable else self.outputs()
        return short_hash(f"{column.name} {column.rounded().sql(DUCKDB)}" for column in columns)

    def remember_call(self, arguments: Mapping[str, Any], origins: Sequence[Origin]) -> None:
        super().remember_call(arguments, origins)
        self.made = made_by(self.model_kind.tag, arguments, origins)

    @property
    @abstractmethod
    def fit_info(self) -> FitInfo:
        """What it remembers of how it was made."""

    @property
    def entity(self) -> str | None:
        """The column whose rows were not taken as independent, if any."""
        return self.fit_info.outcome.evidence.entity

    @property
    def effective_rows(self) -> float | None:
        """How many independent rows it was made from. Files from before 0.2.0 do not say."""
        return self.fit_info.outcome.evidence.effective_rows

    @abstractmethod
    def outputs(self) -> Sequence[NewColumn]:
        """Lists the columns that it adds. Its SQL, expressions and `predict` follow from them."""

    def _predicted(self, value: str | None) -> Sequence[NewColumn]:
        """Chooses the columns for `predict`."""
        if value is not None:
            raise UsageError(
                f"{flag('--value')} chooses what bins add, and this is {self.model_kind.noun}"
            )
        return self.outputs()

    def _chosen(self, value: str | None, positive: Any) -> NewColumn | list[NewColumn]:
        """Chooses the column for `to_sql` and `to_expr`. A list makes a select list."""
        refuse_for_sql(positive=positive)
        return next(column for column in self.outputs() if value in (None, column.name))

    def _checked_value(self, value: str | None) -> str | None:
        if not self.sql_values:
            refuse_for_sql(value=value)
            return None
        check_choice("value", value or self.sql_values[0], self.sql_values)
        return value or self.sql_values[0]

    def reason_columns(self, reasons: int) -> Sequence[NewColumn]:
        """Returns the columns that the model adds when it is asked for so many reasons."""
        raise UsageError(f"{flag('--reasons')} is for a scorecard")

    @abstractmethod
    def unseen_rows(self) -> list[UnseenRows]:
        """Lists the rows with unseen values, which `predict` warns of."""

    @abstractmethod
    def references(self) -> list[Reference]:
        """Lists the references that `check` compares new rows with."""

    @property
    def unusable(self) -> str | None:
        """Why it cannot be applied, if so."""
        return None

    def _fields(self) -> FileFields:
        """Describes it for its file, apart from the header and the hold-out."""
        raise NotImplementedError

    @classmethod
    def _from_fields(cls, fields: Any, fit_info: FitInfo) -> Self:
        """Rebuilds it from the parsed JSON of its file, whose header gave `fit_info`."""
        raise NotImplementedError

    @property
    def _format(self) -> int:
        """The oldest format that can hold it, so that older releases read all that they can."""
        return 1

    @classmethod
    def from_dict(cls, fields: Any) -> Self:
        model = cls._from_fields(fields, FitInfo.read(fields, cls.model_kind))
        model.made = read_made(fields)
        if "holdout" in fields:
            model.holdout = read_holdout(
                fields["holdout"], model.references, model.fit_info.outcome
            )
        return model

    def to_dict(self) -> Any:
        """Returns what `--format json` prints: a dictionary or, for cut-offs by group, a list."""
        return self._content() | self._provenance()

    def _provenance(self) -> dict[str, Any]:
        return {"id": self.id} | ({"made": self.made} if self.made else {})

    def _content(self) -> Any:
        """Returns the file without `id` and `made`."""
        header = encoded(self.fit_info.header(self.model_kind, self._format))
        leading = ("format", "model") if self.model_kind.answer_first else header
        fields = {name: header[name] for name in leading} | encoded(self._fields()) | header
        return fields if self.holdout is None else fields | {"holdout": self.holdout.to_dicts()}

    @abstractmethod
    def _view(self, most: int | None) -> View:
        """Returns the model's table, without the hold-out."""

    def view(self, most: int | None = None) -> View:
        view = self._view(most)
        view.below += entity_text(self.entity, self.effective_rows)
        if self.holdout:
            view.details.append(holdout_view(self.holdout))
        return view

    def to_sql(
        self, dialect: str | None = None, value: str | None = None, positive: Any = None
    ) -> str:
        """Returns what `--format sql` prints.

        `value` chooses what it gives: for a tree "prediction", "leaf", or the "share" of the class
        `positive`; for bins "bin" or "woe"; for a scorecard "score" or "probability"; and for a
        comparison "difference" or "leaf". A cut-off is one predicate.
        """
        return self._sql(
            chosen_dialect(dialect, self.fit_info.dialect), self._checked_value(value), positive
        )

    def _sql(self, dialect: Dialect, value: str | None, positive: Any) -> str:
        chosen = self._chosen(value, positive)
        if isinstance(chosen, list):
            return ",\n".join(f"{c.sql(dialect)} AS {dialect.quote(c.name)}" for c in chosen)
        return chosen.sql(dialect)

    def to_expr(self, value: str | None = None, positive: Any = None) -> Any:
        """Returns `to_sql` as a polars expression or, for a binning, a list of them."""
        chosen = self._chosen(self._checked_value(value), positive)
        return [c.expr() for c in chosen] if isinstance(chosen, list) else chosen.expr()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash((type(self), self.fit_info.outcome.column.name))

    def _json(self) -> Any:
        return self.to_dict()

    def _text(self, form: str) -> str:
        return self.to_sql() if form == "sql" else super()._text(form)

    def _terms(self) -> dict[str, str]:
        return glossary()

    def _title(self) -> str:
        return f"{type(self).__name__} for {self.fit_info.outcome.column.name}"

    def _own_sections(self) -> Sequence[Section]:
        return super()._sections()

    def _sections(self) -> Sequence[Section]:
        facts = [("id", self.id), *made_facts(self.made), *self.fit_info.facts()]
        settings = View(["setting", "value"], facts, (0, 1))
        sections = [*self._own_sections(), Section("How it was made", settings)]
        sql = "" if self.unusable else self.to_sql()
        return sections + [Section("As SQL", code=sql)] * bool(sql)

    @public
    def predict(
        self,
        source: Any,
        output: Any = None,
        *,
        value: BinValue | None = None,
        reasons: int | None = None,
        raw_csv: bool = False,
        keep: Names = (),
        format: Literal["sql"] | None = None,
        output_table: str | None = None,
        if_exists: IfExists | None = None,
        replace_where: str | None = None,
        stamp: bool = False,
        **options: Unpack[SourceOptions],
    ) -> Any:
        """Returns the source's rows with the model's columns added.

        A tree adds `leaf`, `prediction` and each `share_<class>`; a cut-off `flagged`; bins
        `<feature>_woe` or, with value="bin", `<feature>_bin`; a comparison `leaf` and
        `difference`; and a scorecard `score`, `probability` and so many `reasons`.

        A polars, pandas, Arrow or Spark frame comes back as the same kind, and anything else as a
        polars DataFrame. With `output` the rows stream to that Parquet or CSV file instead, or
        to `output_table` in that database. Of the source's own columns, only those in `keep` pass
        through, if it names any. With format="sql", gives the SELECT that a database could run.
        `stamp` adds `model_id` and `run_at`.
        """
        settings = Settings.of(options)
        check_number("reasons", reasons, 0, whole=True)
        added = [*self._predicted(value), *(self.reason_columns(reasons) if reasons else ())]
        added += stamp_columns(self.id) if stamp else ()
        unseen_rows = self.unseen_rows()
        run = partial(
            predict,
            added,
            unseen_rows,
            self.fit_info,
            source,
            settings=settings,
            raw_csv=raw_csv,
            keep=as_names(keep),
        )
        table = Destination.of(output, output_table, if_exists, replace_where)
        if format is not None:
            check_choice("format", format, Literal["sql"])
            if table:
                raise UsageError(f"a table has no format; leave out {flag('--format')}")
            return as_sql(run, source, output, settings)
        if table:
            routes = [route for column in added for route in column.routes]
            features = {column.name for column in columns_of(routes)}
            return to_table(run, source, replace(table, features=features), settings)
        return run(output=output)

    @public
    def check(
        self,
        source: Any,
        by: Names = (),
        *,
        require: Names = (),
        **options: Unpack[CheckOptions],
    ) -> Checks:
        """Compares how new rows fall into the model's parts with how its training rows did.

        If the source has the target, each entry also says how well the model does. Those of
        `require`, such as "auc >= 0.7", that do not hold are listed in the result's `failures`.
        """
        settings = Settings.of(options)
        requirements = requirements_of(tuple(map(str, as_names(require))))
        self.vet_requirements([requirement.name for requirement in requirements])
        checks = judged(check(self.references(), self.fit_info, source, by, settings), requirements)
        if not options.get("stamp"):
            return checks
        stamp = self.id, datetime.now(UTC)
        return Checks(replace(entry, stamp=stamp) for entry in checks)

    def vet_requirements(self, metrics: Sequence[str]) -> None:
        """Refuses to judge a metric that may not mean what the user takes it to."""


class FlagModel(Model):
    """A model that flags some rows, and whose SQL is a predicate for them."""

    @abstractmethod
    def _predicate(self, dialect: Dialect) -> str: ...

    def check_worth_saving(self) -> None:
        if self.unusable:
            raise RequirementError([self.unusable], self)

    def _sql(self, dialect: Dialect, value: str | None, positive: Any) -> str:
        refuse_for_sql(positive=positive)
        return self._predicate(dialect)
