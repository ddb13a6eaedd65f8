"""Describes the public interface as plain data. `fixtures/b8fe380/interface.json` is its output."""

import dataclasses
import inspect
import typing

import streamsplit
from streamsplit.cli.commands import cli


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


def members(kind):
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    found = {}
    for name in sorted({*dir(kind), *fields}):
        if not name.startswith("_"):
            member = getattr(kind, name, None)
            found[name] = keywords(member) if inspect.isfunction(member) else {}
    return found


def flags(command):
    return {
        flag: dict.fromkeys(getattr(parameter.type, "choices", ()))
        for parameter in command.params
        for flag in parameter.opts + parameter.secondary_opts
        if flag.startswith("-")
    }


def interface():
    public = {name: getattr(streamsplit, name) for name in streamsplit.__all__}
    classes = {name: kind for name, kind in public.items() if inspect.isclass(kind)}
    return {
        "functions": {name: keywords(f) for name, f in public.items() if name not in classes},
        "classes": {name: members(kind) for name, kind in classes.items()},
        "bases": {
            name: {base.__name__: None for base in kind.__mro__ if base.__name__ != "Result"}
            for name, kind in classes.items()
        },
        "commands": {name: flags(command) for name, command in cli.commands.items()},
    }
