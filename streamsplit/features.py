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


# In the order of the help, which starts with the everyday jobs.
FEATURES = (
    Feature("tree", EXPLAIN, ("tree",), ("Tree",)),
    Feature("comparison", EXPLAIN, ("compare",), ("Comparison",)),
    Feature("rules", EXPLAIN, ("rules",), ("Rules",)),
    Feature("cutoff", EXPLAIN, ("cutoff",), ("Cutoff",)),
    Feature("scorecard", SCORE, ("scorecard",), ("Scorecard",)),
    Feature("bins", SCORE, ("bins", "woe"), ("Bins", "Binning")),
    Feature("saved", USE, ("show", "predict", "check")),
    Feature("split", FIND, ("rank", "best", "judge")),
    Feature("curve", FIND, ("curve",)),
    Feature("summary", COUNT, ("impurity", "counts")),
)
