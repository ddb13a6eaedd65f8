"""A result as one HTML page that needs no other file, for readers who never saw the tool."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from html import escape
from typing import TYPE_CHECKING

import streamsplit
from streamsplit.display.view import View
from streamsplit.errors import UsageError, import_extra
from streamsplit.values.text import harmless

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each is explained if the page uses it.
_TERMS = {
    "event": "The outcome that the model is about, such as a default.",
    "WoE": "Weight of evidence: above 0 where the event is rarer than usual, and below 0 where it "
    "is commoner.",
    "held out": "Rows that played no part in making the model, and so test it fairly.",
    "standard error": "About how far a figure would move on another sample of the same size.",
    "95% interval": "Where the true figure lies, in 19 samples out of 20.",
}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; max-width: 50em; margin: 2em auto;
  padding: 0 1em; overflow-wrap: break-word; }
h1 { font-size: 1.7em; }
h2 { font-size: 1.2em; margin-top: 1.8em; border-bottom: 1px solid #bbb; break-after: avoid; }
p { margin: 0.5em 0; }
table { border-collapse: collapse; margin: 0.8em 0 1.2em; font-variant-numeric: tabular-nums;
  font-size: 0.92em; }
th, td { padding: 0.15em 0.6em; vertical-align: top; }
th { border-bottom: 1px solid #555; vertical-align: bottom; white-space: normal !important; }
td { border-bottom: 1px solid #e6e6e6; height: 0.6em; }
td[style*="text-align:left"] { white-space: pre-wrap !important; overflow-wrap: anywhere; }
td[style*="text-align:left"]:first-child { min-width: 6em; }
tr, img, .whole { break-inside: avoid; }
img { display: block; max-width: 100%; max-height: 22cm; }
pre { font-size: 0.75em; white-space: pre-wrap; background: #f6f6f6; padding: 0.8em; }
@page { margin: 18mm; }
@media print { body { font-size: 10pt; margin: 0; max-width: none; } .code { display: none; } }
"""


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it."""

    title: str
    view: View | None = None
    plot: Callable[[], "Figure"] | None = None
    code: str = ""
    """Code that is shown on a screen, and not printed."""
    stays_whole: bool = False
    """Whether to print it on one page, as is always done with a picture."""


def page(title: str, sections: Sequence[Section], terms: Mapping[str, str]) -> str:
    """Writes the page. Those of `terms` that it uses join its glossary."""
    words = " ".join(section.view.text() for section in sections if section.view)
    known = {**_TERMS, **terms}
    used = [pair for pair in known.items() if re.search(rf"\b{re.escape(pair[0])}\b", words)]
    glossary = [Section("Terms", View(["term", "meaning"], used, (0, 1)))] if used else []
    ordered = sorted([*sections, *glossary], key=lambda section: bool(section.code))
    # Nothing may run or be fetched, whatever a column is called.
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            f"<title>{_text(title)}</title>\n<style>{_STYLE}</style>\n<h1>{_text(title)}</h1>",
            f"<p>Written on {date.today()} by streamsplit {streamsplit.__version__}.</p>",
            *map(_section, ordered),
            "</html>",
        ]
    )


def _text(text: str) -> str:
    return escape(harmless(text))


def _section(section: Section) -> str:
    kind = "code" if section.code else "whole" if section.plot or section.stays_whole else "plain"
    lines = [f'<section class="{kind}">', f"<h2>{_text(section.title)}</h2>"]
    if section.plot:
        lines.append(_picture(section.plot, section.title))
    if section.view:
        lines.append(section.view.html())
    if section.code:
        code = "\n".join(map(_text, section.code.split("\n")))
        lines.append(f"<pre>{code}</pre>")
    return "\n".join([*lines, "</section>"])


def _picture(plot: Callable[[], "Figure"], title: str) -> str:
    import_extra("matplotlib", "plot")
    from streamsplit.display.canvas import picture_bytes

    try:
        figure = plot()
    except UsageError as error:
        return f"<p>There is no picture: {_text(str(error))}.</p>"
    data = base64.b64encode(picture_bytes(figure, "png")).decode()
    width = round(figure.get_figwidth() * 96)
    return f'<img alt="{_text(title)}" width="{width}" src="data:image/png;base64,{data}">'
