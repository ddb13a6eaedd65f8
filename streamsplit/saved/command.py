"""The commands `show`, `predict` and `check`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import OUTPUT, TRUST, choice, flag
from streamsplit.errors import RequirementError, UsageError, VerdictError
from streamsplit.options import BinValue, check_number

_STAMP = flag("--stamp", is_flag=True, help="Add model_id and run_at.", section=OUTPUT)


@command(
    "streamsplit show tree.json --format sql --dialect postgres",
    flags.model,
    flag(
        "--value",
        metavar="NAME",
        help="What the SQL gives, as in the command that made the model.",
        section=OUTPUT,
    ),
    flag(
        "--positive",
        metavar="CLASS",
        help="For --value share.  [default: the last class]",
        section=OUTPUT,
    ),
    *(
        flags.dialect,
        flags.output("table", "json", "csv", "sql", "rules", "words", "command"),
        flags.plot,
    ),
)
def show(
    model_file: str,
    value: str | None,
    positive: str | None,
    dialect: str | None,
    **options: Any,
) -> None:
    """A saved model as a table, SQL or a picture."""
    output = output_of((model_file,), options)
    model = streamsplit.load(model_file, dialect)
    if output.form != "command":
        output.write_model(model, value, positive)
        return
    from streamsplit.saved.command_line import command_line

    if value or positive or dialect:
        raise UsageError("--value, --positive and --dialect do not change --format command")
    output.deliver(model, f"{command_line(model)}\n".encode())


@command(
    "streamsplit predict tree.json data.parquet -o scored.parquet",
    *(flags.model, flags.sources),
    flags.value(BinValue, "woe", help="What bins add"),
    flag(
        "--reasons",
        type=int,
        metavar="N",
        help="For a scorecard: the features that cost each row most points.",
        section=OUTPUT,
    ),
    flag(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="Parquet or CSV, here or on S3; or a database.  [default: CSV on standard output]",
        section=OUTPUT,
    ),
    *(flags.output_table, _STAMP),
    flag(
        "--keep",
        multiple=True,
        metavar="COL",
        help="Pass only these columns through; repeatable.",
        section=OUTPUT,
    ),
    choice(
        "--format",
        among=("sql",),
        help="On a database, the SELECT and not its rows",
        section=OUTPUT,
    ),
    flags.raw_csv,
    flags.reading,
)
def predict(model_file: str, source: Paths, **options: Any) -> None:
    """Each row with what a saved model says of it."""
    from streamsplit.sources.protection import check_output

    model = streamsplit.load(model_file)
    if not options["output_table"]:
        check_output(options["output"], model_file)
    call(model.predict, source, options)


@command(
    "streamsplit check tree.json data.parquet --by month --require 'auc >= 0.7'",
    *(flags.model, flags.sources, flags.by, flags.weight, flags.categorical, flags.sides),
    flag(
        "--max-psi",
        type=float,
        metavar="X",
        help="Exit with status 3 if any PSI is above this.",
        section=TRUST,
    ),
    flags.require,
    flag(
        "--report-only", is_flag=True, help="Exit with status 0 whatever it finds.", section=TRUST
    ),
    *(flags.entity, _STAMP),
    *(flags.output("table", "json", "csv"), flags.plot, flags.reading),
)
def check(
    model_file: str, source: Paths, max_psi: float | None, report_only: bool, **options: Any
) -> None:
    """Whether a saved model still holds on other data."""
    from streamsplit.check.requirements import judged_by_psi

    check_number("max_psi", max_psi, 0)
    output = output_of((*source, model_file), options, has_sql=False)
    model = streamsplit.load(model_file)
    sides = {name: given for name in ("baseline", "other") if (given := options.pop(name))}
    if sides and not isinstance(model, streamsplit.Comparison):
        raise UsageError("--baseline and --other are for a saved comparison")
    checks = call(model.check, source, options, **sides)
    if max_psi is not None:
        checks = judged_by_psi(checks, max_psi)
    output.write(checks)
    if checks.failures and not report_only:
        raise RequirementError(checks.failures)
    if checks.verdict == "fails" and not report_only:
        failed = [entry for entry in checks if entry.verdict == "fails"]
        place = f"{failed[0].name}: " if len(checks) > 1 else ""
        raise VerdictError(f"the model does not hold: {place}{failed[0].reasons[0]}")
