"""The Model seam: conditions that send each row to a part. All else follows from those."""

from abc import abstractmethod
from typing import Any, Unpack

from streamsplit.display.result import Result
from streamsplit.keywords import public
from streamsplit.model import check, predict
from streamsplit.model.check_result import Checks
from streamsplit.model.parts import AddedColumn, Baseline, Basis
from streamsplit.options import (
    BinValue,
    CountOptions,
    Names,
    PathLike,
    Settings,
    SourceOptions,
)


class Model(Result):
    """A tree, a cut-off or bins. `save` writes it as JSON, and `streamsplit.load` reads that."""

    @property
    @abstractmethod
    def basis(self) -> Basis: ...

    @abstractmethod
    def added_columns(self, value: BinValue | None) -> list[AddedColumn]:
        """What `predict` adds."""

    @abstractmethod
    def comparisons(self) -> list[Baseline]:
        """What `check` reports on."""

    @public
    def predict(
        self,
        source: Any,
        output: PathLike | None = None,
        *,
        value: BinValue | None = None,
        **options: Unpack[SourceOptions],
    ) -> Any:
        """The source's rows with the model's columns added.

        A tree adds `leaf`, `prediction` and each `share_<class>`; a cut-off `flagged`; and bins
        `<feature>_woe` or, with value="bin", `<feature>_bin`.

        A polars, pandas, Arrow or Spark frame comes back as the same kind, and anything else as a
        polars DataFrame. With `output` the rows stream to that Parquet or CSV file instead.
        """
        settings = Settings.of(options)
        return predict.predict(self.added_columns(value), self.basis, source, output, settings)

    @public
    def check(
        self,
        source: Any,
        by: Names = (),
        **options: Unpack[CountOptions],
    ) -> Checks:
        """How the rows fall into the model's parts, against the rows that it was made from.

        If the source has the target, each entry also says how well the model does.
        """
        settings = Settings.of(options)
        return check.check(self.comparisons(), self.basis, source, by, settings)
