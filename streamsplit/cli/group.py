"""The `streamsplit` command itself. Each of its commands is in its feature's folder."""

from importlib import import_module
from typing import Any

import click

import streamsplit
from streamsplit.databases import registry
from streamsplit.features import FEATURES


def _print_version(context: click.Context, parameter: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        from streamsplit.engines.compiled import has_kernel

        counting = "the compiled kernel" if has_kernel() else "GROUP BY (no compiled kernel)"
        click.echo(f"streamsplit, version {streamsplit.__version__}\ncounting with {counting}")
        context.exit()


class _Commands(click.Group):
    """Imports a command only when it is needed, and lists the commands by job."""

    def list_commands(self, ctx: click.Context | None = None) -> list[str]:
        return [name for feature in FEATURES for name in feature.commands]

    def get_command(self, ctx: click.Context | None, cmd_name: str) -> click.Command | None:
        folder = next((f.folder for f in FEATURES if cmd_name in f.commands), None)
        if folder is None:
            return None
        found: click.Command = getattr(import_module(f"streamsplit.{folder}.command"), cmd_name)
        return found

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.list_commands():
            # click suggests a near name from among these.
            self.commands = self.all_commands()
        return super().resolve_command(ctx, args)

    def all_commands(self) -> dict[str, click.Command]:
        return {n: found for n in self.list_commands() if (found := self.get_command(None, n))}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = self.all_commands()
        width = max(map(len, commands))
        for heading in dict.fromkeys(feature.heading for feature in FEATURES):
            names = [n for f in FEATURES if f.heading == heading for n in f.commands]
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), commands[name].get_short_help_str(90)) for name in names]
                )


@click.group(
    cls=_Commands,
    help="Find exact splits, trees, cut-offs and scorecards on data of any size.\n\n"
    "A SOURCE is a file, pattern or folder of Parquet, CSV, TSV, JSON Lines or Excel; - for CSV on "
    "standard input; an s3:// URL; a Delta folder; an Iceberg *.metadata.json or "
    f"iceberg://CATALOG/NAMESPACE.TABLE; or, with --table or --query, "
    f"{registry.files_in_words()}, or a URL: {registry.urls_in_words()}.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  streamsplit tree data.parquet -y label --max-depth 2 --holdout 20%",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version, and what does the counting.",
)
def cli() -> None:
    pass
