"""A tree as a table and as rules, for people."""

from streamsplit.display.figures import count_text, share_text
from streamsplit.display.outcomes import Classes
from streamsplit.display.view import View
from streamsplit.display.words import in_words
from streamsplit.tree.node import Node
from streamsplit.values.public import to_text
from streamsplit.values.text import harmless


def prediction_text(node: Node) -> str:
    outcome = node.outcome
    if not outcome.plains:
        return outcome.gist(node.tally)
    return to_text(outcome.prediction_type, outcome.prediction(node.tally))


def rules_text(leaves: list[Node], rules: list[str]) -> str:
    lines = []
    for leaf, rule in zip(leaves, rules, strict=True):
        size = leaf.outcome.size_text(leaf.rows)
        if leaf.counts:
            size = f"{count_text(leaf.counts[Classes.commonest(leaf.tally)])} of {size}"
        verdict = f"{leaf.outcome.column.name} = {prediction_text(leaf)}"
        lines.append(harmless(f"leaf {leaf.leaf}: IF {rule} THEN {verdict} ({size})"))
    return "\n".join(lines)


def tree_view(root: Node) -> View:
    outcome = root.outcome
    classes = len(outcome.plains)
    total = (root.tally.mean or 0) * root.rows
    rows = []

    def add(node: Node, label: str, indent: str) -> None:
        if classes:
            last = "" if node.split else prediction_text(node)
        else:
            last = share_text((node.tally.mean or 0) * node.rows / total if total else None)
        number = "" if node.split else str(node.leaf)
        rows.append([label, *outcome.cells(node.tally, brief=True), last, number])
        for test, child in zip(node.tests(shown=True), node.children, strict=True):
            joint, rail = ("`- ", "   ") if child is node.children[-1] else ("|- ", "|  ")
            add(child, indent + joint + in_words(test), indent + rail)

    add(root, "all rows", "")
    last_header = "predict" if classes else "share of total"
    headers = ["node", *outcome.headers(brief=True), last_header, "leaf"]
    if classes > 2:
        return View(headers, rows, words=[0, 2, 3], optional=[3])
    return View(headers, rows, words=[0, 3] if classes else [0])
