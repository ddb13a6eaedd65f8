"""The command `curve`."""

from typing import Any

import streamsplit
from streamsplit.cli import flags
from streamsplit.cli.command import Paths, call, command, output_of
from streamsplit.cli.flags import choice, flag
from streamsplit.options import CriterionName


@command(
    "streamsplit curve data.parquet -x score -y label -o curve.csv",
    *(flags.sources, flags.feature, flags.target),
    choice(
        "--criterion",
        among=CriterionName,
        help="Repeatable",
        default="entropy",
        multiple=True,
    ),
    flag("--all", is_flag=True, help="Every threshold, however many; streams to CSV or Parquet."),
    *(flags.unit, flags.searching, flags.output("table", "json", "csv"), flags.plot, flags.reading),
)
def curve(source: Paths, **options: Any) -> None:
    """Impurity and gain at each threshold."""
    output = output_of(source, options, has_sql=False)
    options["criterion"] = options["criterion"] or "entropy"
    if options["all"] and output.can_stream:
        if output.picture:
            call(streamsplit.gain_curve, source, options | {"all": False}).plot(output.picture)
        call(streamsplit.gain_curve, source, options, output=output.path)
    else:
        output.write(call(streamsplit.gain_curve, source, options))
