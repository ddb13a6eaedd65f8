"""What each command is made of. It is a thin call to one function."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from streamsplit.cli import flags

if TYPE_CHECKING:
    from streamsplit.cli.output import Output

Paths = tuple[str, ...]


def command(example: str, *decorators: flags.Decorator) -> Callable[[Callable[..., None]], Any]:
    return flags.together(
        click.command(cls=flags.Command, epilog=f"\b\nExample:\n  {example}"), *decorators
    )


def call(function: Callable[..., Any], source: Paths, options: dict[str, Any], **more: Any) -> Any:
    from streamsplit.cli.running import running

    with running(source, options):
        return function(list(source), **_given(function, options), **more)


def _given(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the defaults that the function has too, as a model records what it is given."""
    context = click.get_current_context()
    parameters = inspect.signature(function).parameters
    return {
        name: value
        for name, value in options.items()
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT
        or value != parameters[name].default
    }


def output_of(reads: Paths, options: dict[str, Any], has_sql: bool = True) -> "Output":
    """Checks where the result is to go. Help and `judge` do without its imports."""
    from streamsplit.cli.output import Output

    return Output(reads, options, has_sql)
