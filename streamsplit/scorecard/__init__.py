"""Points for each bin, from a logistic regression on weights of evidence."""

from typing import Literal

# What its SQL can give. The first is the default.
ScoreValue = Literal["score", "probability"]
