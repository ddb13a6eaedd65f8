"""Does a model fail only when its population has changed, and is a change seen?"""

import polars as pl

import streamsplit as ss

from .models import MAKERS, made
from .records import FalseAlarm, Found, z_between
from .shapes import Truth

_RANKING = ["tree", "cut-off with costs", "bins", "scorecard"]


def of_own_population(shape, random, run):
    for kind in MAKERS:
        # A comparison needs a segment to lose.
        truth = Truth(segment_factor=0.4) if kind == "comparison" else Truth()
        model = made(kind, shape, shape.draw(random, truth))
        if model is not None:
            # The new rows are in turn as many as the model's own, and ten times as many.
            rows = shape.draw(random, truth, times=10 if run % 2 and shape.rows < 50_000 else 1)
            verdict = model.check(rows, shape.by, **shape.options).verdict
            yield FalseAlarm(f"{kind}: fails", [verdict == "fails"])


def of_changes(shape, random, run):
    # Each group needs rows of its own.
    times = 5 if shape.by else 2
    rows = shape.draw(random)
    models = {kind: made(kind, shape, rows) for kind in [*_RANKING, "numeric tree"]}

    def planted(claim, truth, kinds, values, phrase):
        """`phrase` must be among the reasons. Without one, the verdict must be that it fails."""
        changed = shape.draw(random, truth, times)
        in_a_group = changed.filter(pl.col("group") == 0)
        z = z_between(shape, [(1, in_a_group), (-1, rows)], values)
        for kind in kinds:
            if models[kind] is not None:
                checks = models[kind].check(changed, shape.by, **shape.options)
                is_said = phrase and any(phrase in r for entry in checks for r in entry.reasons)
                name = f"{kind.partition(' with')[0]}: {claim}"
                yield Found.of(name, is_said if phrase else checks.verdict == "fails", z)

    yield from planted("a doubled rate", Truth(event_factor=2), _RANKING, pl.col("y"), "the rate")
    product = (pl.col("y") - shape.rate) * pl.col("a")
    yield from planted("a reversal fails", Truth(signal=-1), _RANKING, product, None)
    yield from planted(
        "12% more", Truth(amount_factor=1.12), ["numeric tree"], pl.col("amount"), "the mean of"
    )
    if cutoff := models["cut-off with costs"]:
        is_flagged = cutoff.to_expr()
        cost = pl.when(pl.col("y") == 1).then(~is_flagged * pl.col("miss"))
        cost = cost.otherwise(is_flagged * pl.col("alarm"))
        yield from planted(
            "a tripled cost", Truth(cost_factor=3), ["cut-off with costs"], cost, "the cost"
        )


def of_policies(shape, random, run):
    rows, later = shape.draw(random), shape.draw(random, times=2)
    options = {"direction": "above", "resamples": 0, **shape.options}
    costs = {"cost_fn": "miss", "cost_fp": "alarm"}
    models = {
        "given threshold": ss.find_cutoff(rows, "a", "y", threshold=0.75, **costs, **options),
        "band for review": ss.find_cutoff(
            rows, "a", "y", cost_review=12 * shape.rate, **costs, **options
        ),
        "shared budget": ss.find_cutoffs(
            rows, "a", "y", by="kind", shared=True, max_flagged="20%", **options
        ),
    }
    for kind, model in models.items():
        verdict = model.check(later, **shape.options).verdict
        yield FalseAlarm(f"{kind}: fails", [verdict == "fails"])


CLAIMS = [of_own_population, of_policies, of_changes]
