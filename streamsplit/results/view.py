"""A result as a table for people: plain text, a terminal or a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamsplit.results.classes import Classes, Counts
from streamsplit.search.criteria import Criterion
from streamsplit.values.text import harmless

_CLASS_COLUMNS = 8


def count_text(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else f"{count:,.10g}"


def score_text(score: float | None) -> str:
    if score is None:
        return ""
    return f"{score:.3e}" if 0 < abs(score) < 1e-4 else f"{score:.6f}"


def gain_text(criterion: Criterion, gain: float) -> str:
    if criterion.name in ("entropy", "gain-ratio"):
        return f"entropy gain {score_text(gain)} {criterion.unit}"
    return f"{criterion.name} gain {score_text(gain)}"


def gain_header(criterion: Criterion) -> str:
    in_unit = criterion.name in ("entropy", "gain-ratio")
    return f"gain ({criterion.unit})" if in_unit else f"{criterion.name} gain"


def class_headers(classes: Classes) -> list[str]:
    if len(classes.plains) > _CLASS_COLUMNS:
        return ["rows", f"commonest {classes.column.name}"]
    return ["rows", *(f"{classes.column.name}={text}" for text in classes.texts)]


def class_cells(classes: Classes, counts: Counts) -> list[str]:
    rows = sum(counts)
    if len(counts) > _CLASS_COLUMNS:
        top = [i for i in sorted(range(len(counts)), key=lambda i: -counts[i])[:3] if counts[i]]
        shares = [", ".join(f"{classes.texts[i]}: {counts[i] / rows:.1%}" for i in top)]
    else:
        shares = [f"{count_text(count)} {f'({count / rows:.1%})':>8}" for count in counts]
    return [count_text(rows), *shares]


@dataclass
class View:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    """The columns that are aligned left."""
    above: list[str] = field(default_factory=list)
    below: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rows = [list(map(harmless, row)) for row in self.rows]
        self.headers = list(map(harmless, self.headers))
        self.above, self.below = list(map(harmless, self.above)), list(map(harmless, self.below))

    def text(self) -> str:
        """Never wrapped, so that a pipe gets each threshold in one piece."""
        table = [self.headers, *self.rows] if self.rows else []
        widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

        def line(row: Sequence[str]) -> str:
            gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
            cells = enumerate(zip(row, gaps, strict=True))
            return "  ".join(
                c + gap if i in self.words else gap + c for i, (c, gap) in cells
            ).rstrip()

        blocks = (self.above, list(map(line, table)), self.below)
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def print_styled(self) -> None:
        from rich import box
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for position, header in enumerate(self.headers):
            table.add_column(Text(header), justify="left" if position in self.words else "right")
        for row in self.rows:
            table.add_row(*map(Text, row))
        # Wide enough that Rich never folds or cuts a threshold.
        console = Console(width=1 << 14, highlight=False)
        for position, line in enumerate(self.above):
            console.print(Text(line, style="" if position else "bold"))
        if self.rows:
            console.print(*[""] * bool(self.above), table)
        if self.below:
            console.print(Text("\n" + "\n".join(self.below), style="dim"))

    def html(self) -> str:
        from html import escape

        def row(cells: Sequence[str], tag: str) -> str:
            sides = ("left" if i in self.words else "right" for i in range(len(cells)))
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{side};white-space:pre">{escape(cell)}</{tag}>'
                    for cell, side in zip(cells, sides, strict=True)
                )
            )

        above, below = (
            "".join(f"<p>{escape(t)}</p>" for t in ts) for ts in (self.above, self.below)
        )
        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"<table><thead>{row(self.headers, 'th')}</thead><tbody>{body}</tbody></table>"
        # The classes keep Jupyter from reading $...$ in a label as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{above}{table * bool(body)}{below}</div>'
        )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
