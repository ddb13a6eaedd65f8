"""A result as a table for people: plain text, a terminal or a notebook."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamsplit.values.text import harmless

_GAP = "  "
# Words are not squeezed into less than this while a column of figures could make way instead.
_LEAST_FOR_WORDS = 26
_NUMBER = re.compile(r"[-+({]?\d[-+\d.,:eT%)}]*")
_RAILS = re.compile(r"(?:[| ]  )*(?:[|`]- )?")


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrapped(text: str, width: int, hang: str = "  ") -> list[str]:
    """Breaks text into lines at spaces, and inside a long word, but never inside a number.

    Each further line starts with `hang`.
    """
    if width_of(text) <= width:
        return [text]
    found = _RAILS.match(text)
    rails = found[0] if found and found[0].endswith("- ") else ""
    indent = rails.replace("`- ", "   ").replace("|- ", "|  ") + hang
    lines = []
    line = rails
    is_bare = True
    for word in text[len(rails) :].split(" "):
        if not is_bare and width_of(f"{line} {word}") > width:
            lines.append(line)
            line = indent
            is_bare = True
        while (
            is_bare
            and width_of(line + word) > width > len(line) + 2
            and not _NUMBER.fullmatch(word)
        ):
            fitting = max(
                n for n in range(1, width) if n == 1 or width_of(line + word[:n]) <= width
            )
            lines.append(line + word[:fitting])
            line = indent
            word = word[fitting:]
        line = line + word if is_bare else f"{line} {word}"
        is_bare = False
    return [*lines, line]


def _least_width(text: str) -> int:
    """Returns the room for the text's longest number, indented as a further line would be."""
    rails = _RAILS.match(text)
    numbers = [len(word) for word in text.split(" ") if _NUMBER.fullmatch(word)]
    return (rails.end() if rails else 0) + 2 + max([6, *numbers])


def _width_on_two_lines(text: str) -> int:
    words = text.split(" ")
    halves = ((" ".join(words[:i]), " ".join(words[i:])) for i in range(len(words)))
    return min(max(map(width_of, pair)) for pair in halves)


@dataclass
class View:
    """Cells of text, with lines of prose above and below them."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    """The columns that hold text: they are aligned left, and wrap where room is short."""
    above: list[str] = field(default_factory=list)
    below: list[str] = field(default_factory=list)
    optional: Sequence[int] = ()
    """Columns that a narrow terminal can do without, the least useful first."""
    details: list["View"] = field(default_factory=list)
    """More tables, shown after this one."""

    def __post_init__(self) -> None:
        self.rows = [list(map(harmless, row)) for row in self.rows]
        self.headers = list(map(harmless, self.headers))
        self.above = list(map(harmless, self.above))
        self.below = list(map(harmless, self.below))

    def text(self, width: int = 0, styled: bool = False) -> str:
        """Lays out the view. With no `width` nothing wraps, so a pipe gets a line for each row."""

        def prose(lines: list[str]) -> list[str]:
            return [part for line in lines for part in (wrapped(line, width) if width else [line])]

        def bold(lines: list[str]) -> list[str]:
            return [f"\x1b[1m{line}\x1b[0m" for line in lines] if styled else lines

        blocks = [bold(prose(self.above[:1])) + prose(self.above[1:])]
        for widths in self._sections(width) if self.rows else ():
            body = [line for row in self.rows for line in self._lines(row, widths)]
            blocks.append(bold(self._lines(self.headers, widths, is_header=True)) + body)
        blocks += [prose(self.below), *([view.text(width, styled)] for view in self.details)]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _sections(self, width: int) -> list[dict[int, int]]:
        """Returns each column's width. What cannot fit side by side goes in a further table."""
        columns = list(zip(self.headers, *self.rows, strict=True))
        full = {i: max(map(width_of, cells)) for i, cells in enumerate(columns)}

        def total(widths: dict[int, int]) -> int:
            return sum(widths.values()) + len(_GAP) * (len(widths) - 1)

        if not width or total(full) <= width:
            return [full]
        least = {}
        for i, (header, *cells) in enumerate(columns):
            heading = min(_width_on_two_lines(header), _LEAST_FOR_WORDS)
            full[i] = least[i] = max(heading, *map(width_of, cells))
            if i in self.words:
                room = _LEAST_FOR_WORDS if full[i] == max(full[k] for k in self.words) else 14
                least[i] = min(full[i], max(min(room, width // 3), *map(_least_width, set(cells))))
        for i in self.optional:
            if total(least) > width:
                del least[i]
        # Each further table repeats the leading columns of words, which tell the rows apart.
        keys = dict(list(least.items())[:1])
        for i, size in list(least.items())[1:]:
            if i not in self.words or total(keys | {i: size}) > width * 2 // 3:
                break
            keys[i] = size
        sections: list[dict[int, int]] = [{}]
        for i, size in least.items():
            if len(sections[-1]) > len(keys) and total(sections[-1] | {i: size}) > width:
                sections.append(dict(keys))
            sections[-1][i] = size
        for section in sections:
            # What room is left goes to the narrowest words first.
            while total(section) < width and (
                short := [i for i in section if section[i] < full[i]]
            ):
                section[min(short, key=full.__getitem__)] += 1
        return sections

    def _lines(
        self, row: Sequence[str], widths: dict[int, int], is_header: bool = False
    ) -> list[str]:
        hang = "" if is_header else "  "
        cells = {i: wrapped(row[i], width, hang) for i, width in widths.items()}
        height = max(map(len, cells.values()))
        lines = []
        for number in range(height):
            parts = []
            for i, width in widths.items():
                # A header hangs just above its column, and a cell starts at the top.
                line = number - (height - len(cells[i]) if is_header else 0)
                text = cells[i][line] if 0 <= line < len(cells[i]) else ""
                padding = " " * (width - width_of(text))
                parts.append(text + padding if i in self.words else padding + text)
            lines.append(_GAP.join(parts).rstrip())
        return lines

    def html(self) -> str:
        from html import escape

        def cell(text: str, position: int, tag: str) -> str:
            style = f"text-align:{'left' if position in self.words else 'right'};white-space:pre"
            rails = _RAILS.match(text)
            if not position and rails and rails[0].endswith("- "):
                # A tree's depth shows as indentation.
                style += f";padding-left:{1.5 * len(rails[0]) / 3:g}em"
                text = text[rails.end() :]
            return f'<{tag} style="{style}">{escape(text)}</{tag}>'

        def row(cells: Sequence[str], tag: str) -> str:
            return f"<tr>{''.join(cell(text, i, tag) for i, text in enumerate(cells))}</tr>"

        above, below = (
            "".join(f"<p>{escape(t)}</p>" for t in ts) for ts in (self.above, self.below)
        )
        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"<table><thead>{row(self.headers, 'th')}</thead><tbody>{body}</tbody></table>"
        details = "".join(view.html() for view in self.details)
        # The classes keep Jupyter from reading $...$ in a label as mathematics.
        content = f"{above}{table if body else ''}{below}{details}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
