"""The columns that a scorecard adds: each follows from the bins of all its features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from streamsplit.predict.columns import AddedColumn, NewColumn
from streamsplit.scorecard.card import Card, ScorecardFeature, woes_of
from streamsplit.values.conditions import Route
from streamsplit.values.dialects import Dialect
from streamsplit.values.types import FLOAT64, INT64, TEXT

if TYPE_CHECKING:
    import polars as pl

PartOf = Callable[[Route], "pl.Expr"]


@dataclass(frozen=True)
class _OfFeatures(NewColumn):
    """A column that is worked out from one term for each feature."""

    terms: Sequence[AddedColumn]

    @property
    def routes(self) -> Sequence[Route]:
        return [term.route for term in self.terms]

    def on_routes(self, restated: Callable[[Route], Route]) -> Self:
        return replace(self, terms=[term.on_routes(restated) for term in self.terms])

    def _sum_in_sql(self, first: str, dialect: Dialect) -> str:
        return "\n+ ".join([first, *(term.sql(dialect) for term in self.terms)])

    def _sum(self, part_of: PartOf) -> "pl.Expr":
        # sum_horizontal adds in an order that varies, and so would the last digit.
        first, *others = (term.of_parts(part_of) for term in self.terms)
        return sum(others, first)


@dataclass(frozen=True)
class _Score(_OfFeatures):
    """The base points and each feature's."""

    base_points: int

    def sql(self, dialect: Dialect) -> str:
        return f"({self._sum_in_sql(str(self.base_points), dialect)})"

    def of_parts(self, part_of: PartOf) -> "pl.Expr":
        return self._sum(part_of) + self.base_points


@dataclass(frozen=True)
class _Probability(_OfFeatures):
    """The chance of the event, from the regression itself and not from the rounded points."""

    intercept: float

    def sql(self, dialect: Dialect) -> str:
        return f"1 / (1 + EXP(-({self._sum_in_sql(dialect.double(self.intercept), dialect)})))"

    def of_parts(self, part_of: PartOf) -> "pl.Expr":
        return 1 / (1 + (-(self._sum(part_of) + self.intercept)).exp())


@dataclass(frozen=True)
class _Reason(_OfFeatures):
    """The feature that cost a row most points, or the next most, and so on.

    A term is the cost times the number of features, plus what breaks a tie; or 0 for no cost.
    """

    rank: int
    """Which reason this is, counted from 0."""

    def sql(self, dialect: Dialect) -> str:
        costs = [term.sql(dialect) for term in self.terms]
        branches = []
        for term, cost in zip(self.terms, costs, strict=True):
            ahead = " + ".join(f"CASE WHEN {other} > {cost} THEN 1 ELSE 0 END" for other in costs)
            name = dialect.literal(TEXT, term.name)
            branches.append(f"WHEN {cost} > 0 AND {ahead} = {self.rank} THEN {name}")
        return "\n".join(["CASE", *branches, "END"])

    def of_parts(self, part_of: PartOf) -> "pl.Expr":
        import polars as pl

        from streamsplit.values.polars import pick

        costs = pl.concat_list([term.of_parts(part_of) for term in self.terms])
        cost = costs.list.sort(descending=True).list.get(self.rank, null_on_oob=True)
        names = pl.Series([term.name for term in reversed(self.terms)], dtype=pl.String)
        return pick(names, pl.when(cost > 0).then(cost % len(self.terms)))


def score_column(card: Card) -> NewColumn:
    terms = [
        AddedColumn(feature.feature, route, INT64, points)
        for feature, route, points in zip(card.features, card.routes, card.points, strict=True)
    ]
    return _Score("score", terms, card.base_points)


def probability_column(card: Card) -> NewColumn:
    terms = [
        AddedColumn(
            feature.feature,
            route,
            FLOAT64,
            [feature.coefficient * w for w in woes_of(feature.bins)],
        )
        for feature, route in zip(card.features, card.routes, strict=True)
    ]
    return _Probability("probability", terms, card.intercept)


def _best_points(feature: ScorecardFeature) -> int:
    """Returns the points of the best ordinary bin. Nobody can aim to have a value missing."""
    pairs = zip(feature.bins.bins, feature.points, strict=True)
    ordinary = [points for entry, points in pairs if entry.kind in ("range", "categories")]
    return max(ordinary or feature.points)


def reason_columns(card: Card, reasons: int) -> list[NewColumn]:
    size = len(card.features)
    terms = []
    for position, (feature, route) in enumerate(zip(card.features, card.routes, strict=True)):
        costs = [_best_points(feature) - points for points in card.points[position]]
        # Of equal costs, that of the feature with more IV comes first.
        keys = [cost * size + (size - 1 - position) if cost > 0 else 0 for cost in costs]
        terms.append(AddedColumn(feature.feature, route, INT64, keys))
    return [_Reason(f"reason_{rank + 1}", terms, rank) for rank in range(reasons)]
