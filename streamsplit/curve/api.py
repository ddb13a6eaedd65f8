"""The gain at every threshold of one feature, or at an even choice of them."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

from streamsplit.curve.find import trace_curve
from streamsplit.curve.result import Curve
from streamsplit.errors import UsageError
from streamsplit.keywords import public
from streamsplit.options import (
    CriterionName,
    LeafOptions,
    PathLike,
    Settings,
    Unit,
    as_names,
)
from streamsplit.runtime.files import stream_format
from streamsplit.search.criteria import check_unit, criterion_named
from streamsplit.sources.protection import check_output
from streamsplit.table.opening import open_table


@overload
def gain_curve(
    source: Any,
    feature: str,
    target: str,
    *,
    criterion: CriterionName | Sequence[CriterionName] = "entropy",
    all: bool = False,
    output: None = None,
    unit: Unit = "bits",
    **options: Unpack[LeafOptions],
) -> Curve: ...


@overload
def gain_curve(
    source: Any,
    feature: str,
    target: str,
    *,
    criterion: CriterionName | Sequence[CriterionName] = "entropy",
    all: bool = False,
    output: PathLike,
    unit: Unit = "bits",
    **options: Unpack[LeafOptions],
) -> None: ...


@public
def gain_curve(
    source: Any,
    feature: str,
    target: str,
    *,
    criterion: CriterionName | Sequence[CriterionName] = "entropy",
    all: bool = False,
    output: PathLike | None = None,
    unit: Unit = "bits",
    **options: Unpack[LeafOptions],
) -> Curve | None:
    """Returns every admissible threshold with its impurity and gain, if there are up to 2,000.

    Past that there are about 2,000, exactly scored and with the best among them, unless `all` is
    set. With `output` the points stream to that Parquet or CSV file instead of being returned.
    """
    settings = Settings.of(options)
    criteria = [criterion_named(name, unit) for name in dict.fromkeys(as_names(criterion))]
    if not criteria:
        raise UsageError("no criterion was given")
    if len({measure.numeric for measure in criteria}) > 1:
        raise UsageError(
            "variance takes the target for a number, so no other criterion can join it"
        )
    check_unit(*criteria)
    if output is not None:
        stream_format(output)
        check_output(output, source)
    with open_table(
        source,
        settings,
        target,
        [feature],
        numeric=criteria[0].numeric,
        exported=all,
        finds_entity=False,
    ) as opened:
        tracer = trace_curve(opened, criteria, all)
        if output is None:
            return tracer.curve()
        from streamsplit.runtime.frame_files import write_frames

        write_frames(tracer.write, output, opened.workspace)
    return None
