"""Explains a difference between two periods, or between the arms of a test."""

from typing import Literal

# What its SQL can give. The first is the default.
CompareValue = Literal["difference", "leaf"]
