"""Looks up what a release's `interface.json` pins: the names and flags that its manual showed."""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import pytest

import streamsplit
import streamsplit.sklearn
from streamsplit.cli.group import cli
from streamsplit.features import FEATURES
from streamsplit.options import Trend

FIXTURES = Path(__file__).parent / "fixtures"
# The last digits of these vary with the order of a sum, and numpy picks its logarithm by the CPU.
ROUNDED = re.compile(
    r"(.*/)?(gain|score|entropy|(left_|right_)?impurity|woe|iv|feature_iv|psi|r2|rmse|log_loss)"
)
# An interval is an estimate, whose method may be mended. The simulations judge those.
INTERVALS = re.compile(r"(.*/)?(intervals/\w+/|interval/|interval_)\w+")


def without_try(pinned):
    """Undoes the one change to released SQL: DuckDB's `try()` around a float that had gaps."""
    if isinstance(pinned, dict):
        return {name: without_try(value) for name, value in pinned.items()}
    if isinstance(pinned, list):
        return list(map(without_try, pinned))
    return re.sub(r'try\((\\?"+\w+\\?"+)\)', r"\1", pinned) if isinstance(pinned, str) else pinned


def still_holds(then, now, place="", exact=False):
    if isinstance(then, dict):
        for name, value in then.items():
            assert name in now, f"{place} lost {name}"
            still_holds(value, now[name], f"{place}/{name}", exact)
    elif isinstance(then, list):
        for position, pair in enumerate(zip(then, now, strict=True)):
            still_holds(*pair, f"{place}/{position}", exact)
    elif INTERVALS.fullmatch(place):
        assert (now is None) == (then is None), place
    elif isinstance(then, float) and ROUNDED.fullmatch(place):
        assert (type(now), now) == (float, pytest.approx(then, rel=0, abs=1e-14)), place
    elif exact or then is not None:
        assert (type(now), without_try(now)) == (type(then), then), place


def keywords(function):
    """Each parameter's position, or None if it is only a keyword."""
    found = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                found |= dict.fromkeys(options.__annotations__)
        else:
            found[parameter.name] = None if parameter.kind is parameter.KEYWORD_ONLY else position
    return found


def members(kind, pinned):
    """Looks up the pinned names alone, so that no other member is frozen."""
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    found = {name: getattr(kind, name, None) for name in pinned if name in (*dir(kind), *fields)}
    return {name: keywords(m) if inspect.isfunction(m) else {} for name, m in found.items()}


def estimator(kind):
    """What scikit-learn's base classes add varies with its version, so it is left out."""
    methods = {
        name: keywords(member)
        for name, member in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_") and member.__module__.startswith("streamsplit")
    }
    return {"defaults": kind().get_params(), "methods": methods}


def choices(parameter):
    """Those of a trend and of `show --value` are checked later than by the parser."""
    if parameter.name == "trend":
        return typing.get_args(Trend)
    if parameter.name == "value" and not hasattr(parameter.type, "choices"):
        models = [getattr(streamsplit, name) for feature in FEATURES for name in feature.models]
        return [value for model in models for value in model.sql_values]
    return getattr(parameter.type, "choices", ())


def flags(command):
    return {
        flag: dict.fromkeys(choices(parameter))
        for parameter in command.params
        for flag in parameter.opts + parameter.secondary_opts
        if flag.startswith("-")
    }


def interface(pinned):
    public = {name: getattr(streamsplit, name) for name in streamsplit.__all__}
    classes = {name: kind for name, kind in public.items() if inspect.isclass(kind)}
    return {
        "functions": {name: keywords(f) for name, f in public.items() if name not in classes},
        "classes": {
            name: members(classes[name], names) for name, names in pinned["classes"].items()
        },
        "bases": {
            name: {base.__name__: None for base in kind.__mro__} for name, kind in classes.items()
        },
        "estimators": {
            name: estimator(getattr(streamsplit.sklearn, name))
            for name in streamsplit.sklearn.__all__
        },
        "commands": {name: flags(command) for name, command in cli.all_commands().items()},
    }
