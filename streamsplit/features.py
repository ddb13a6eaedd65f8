"""Lists the commands and the kinds of model, without importing them."""

from dataclasses import dataclass

FIND = "Find a split"
EXPLAIN = "Explain, or decide"
SCORE = "Build a scorecard"
USE = "Use a saved model"
COUNT = "Count"


@dataclass(frozen=True)
class Feature:
    """A folder whose `command.py` has a function for each of its commands."""

    folder: str
    heading: str
    """Where the help lists its commands."""
    commands: tuple[str, ...]
    models: tuple[str, ...] = ()
    """The public classes that `load` may return. In a file, `model` is that name in lower case."""


FEATURES = (
    Feature("split", FIND, ("best", "rank", "judge")),
    Feature("curve", FIND, ("curve",)),
    Feature("tree", EXPLAIN, ("tree",), ("Tree",)),
    Feature("comparison", EXPLAIN, ("compare",), ("Comparison",)),
    Feature("cutoff", EXPLAIN, ("cutoff",), ("Cutoff",)),
    Feature("bins", SCORE, ("bins", "woe"), ("Bins", "Binning")),
    Feature("scorecard", SCORE, ("scorecard",), ("Scorecard",)),
    Feature("saved", USE, ("show", "predict", "check")),
    Feature("summary", COUNT, ("impurity", "counts")),
)
