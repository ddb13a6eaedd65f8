"""Every model and check as one page, in which users' text stays text."""

from html.parser import HTMLParser

import polars as pl
import pytest

from tests.model.test_models import MAKERS

HOSTILE = "<script>alert(1)</script><img src=x>&amp;$x$"
TAGS = {
    *("html", "meta", "title", "style", "h1", "h2", "section", "div", "p", "pre", "img"),
    *("table", "thead", "tbody", "tr", "th", "td"),
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.slow
def test_a_page_needs_no_other_file(people, tmp_path, kind):
    rows = people.with_columns(pl.col("region").replace("south", HOSTILE))
    model = MAKERS[kind](rows)
    model.save(tmp_path / "model.html")
    model.check(rows, by="region" if kind != "comparison" else ()).save(tmp_path / "check.html")
    for page in map(Page, tmp_path.glob("*.html")):
        assert page.tags <= TAGS
        assert page.sources and all(own.startswith("data:image/png;") for own in page.sources)
    assert kind == "comparison" or HOSTILE in Page(tmp_path / "check.html").text
    assert model.to_sql() in Page(tmp_path / "model.html").text


@pytest.mark.slow
def test_a_scorecards_page(cli, people, tmp_path):
    people.rename({"age": HOSTILE}).with_columns(one=1).write_parquet(tmp_path / "rows.parquet")
    cli("scorecard", "rows.parquet", "-y", "y", "--holdout", "30%", "-o", "card.html")
    page = Page(tmp_path / "card.html")
    headings = ("Points", "Scores", "On held-out rows", "What was left out", f"Feature: {HOSTILE}")
    headings += ("Correlations", "Calibration", "Approval rate", "Stability", "p-value", "VIF")
    assert [heading for heading in headings if heading not in page.text] == []
    assert page.tags <= TAGS and "A coin gets 0.5" in page.text
    assert len(page.sources) == 2 + page.text.count("Feature: ")
