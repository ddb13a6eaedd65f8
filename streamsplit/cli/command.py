"""What each command is made of. It is a thin call to one function."""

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
        return function(list(source), **options, **more)


def output_of(reads: Paths, options: dict[str, Any], has_sql: bool = True) -> "Output":
    """Checks where the result is to go. Help and `judge` do without its imports."""
    from streamsplit.cli.output import Output

    return Output(reads, options, has_sql)
