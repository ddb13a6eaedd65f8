"""Spells the command line that made a model."""

import shlex
from collections.abc import Iterator
from typing import Any

import click

from streamsplit.cli.group import cli
from streamsplit.errors import UsageError
from streamsplit.model.contract import Model


def command_line(model: Model) -> str:
    """Returns it as a shell takes it. SOURCE stands for a frame or a connection."""
    made = model.made
    if made is None:
        raise UsageError("this model does not say what made it, as none does from before 0.2.0")
    command = cli.get_command(None, made["command"])
    flags = {p.name: p for p in command.params if isinstance(p, click.Option)} if command else {}
    options = {"target": model.fit_info.outcome.column.name, **made["options"]}
    if unknown := [name for name in options if name not in flags]:
        raise UsageError(f"this release has no flag for {made['command']!r} with {unknown[0]!r}")
    words = ["streamsplit", made["command"], *map(_source, made["source"])]
    for name, value in options.items():
        words += _words(flags[name], value)
    return shlex.join(words)


def _source(location: str) -> str:
    if location.startswith("<"):
        return "SOURCE"
    # It must not pass for a flag.
    return f"./{location}" if location.startswith("-") and location != "-" else location


def _words(flag: click.Option, value: Any) -> list[str]:
    if flag.is_flag:
        return flag.opts[:1] if value else flag.secondary_opts[:1]
    is_one_list = "A,B" in (flag.metavar or "")
    return [word for text in _texts(value, is_one_list) for word in (flag.opts[0], text)]


def _texts(value: Any, is_one_list: bool) -> Iterator[str]:
    """Yields the argument for each time that the flag is given."""
    if isinstance(value, dict):
        for column, item in value.items():
            yield from (f"{column}={text}" for text in _texts(item, is_one_list))
    elif not isinstance(value, list):
        yield str(value)
    elif any(isinstance(item, list) for item in value):
        yield ";".join(text for group in value for text in _texts(group, is_one_list=True))
    elif is_one_list and not any("=" in str(item) for item in value):
        yield ",".join(map(str, value))
    else:
        yield from map(str, value)
