"""A greedy tree of exact splits."""

from typing import Literal

# What its SQL can give. The first is the default.
TreeValue = Literal["prediction", "leaf", "share"]
