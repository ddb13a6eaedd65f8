"""A tree as a table and as rules, for people."""

from streamsplit.check.metrics import interval_text
from streamsplit.display.figures import count_text, number_text, share_text
from streamsplit.display.outcomes import Classes
from streamsplit.display.view import View
from streamsplit.display.words import in_whole_numbers, in_words
from streamsplit.errors import flag, for_caller
from streamsplit.tree.node import Node
from streamsplit.tree.pruning import TreeSize
from streamsplit.values.public import to_text
from streamsplit.values.text import harmless

_MOST_SIZES = 12


def prediction_text(node: Node) -> str:
    outcome = node.outcome
    if not outcome.classes:
        return outcome.gist(node.tally)
    return to_text(outcome.prediction_type, outcome.prediction(node.tally))


def rules_text(leaves: list[Node], rules: list[str], root: Node | None = None) -> str:
    """Gives each leaf a line. With the `root`, one of two classes also has its rate and lift."""
    lines = []
    for leaf, rule in zip(leaves, rules, strict=True):
        outcome = leaf.outcome
        size = outcome.size_text(leaf.rows)
        if leaf.counts:
            size = f"{count_text(leaf.counts[Classes.commonest(leaf.tally)])} of {size}"
        if root and len(leaf.counts) == 2:
            rate = outcome.gist(leaf.tally)
            size += f"; {rate} have {outcome.class_names[1]}, lift {_lift(leaf, root)}"
        guess = f"{outcome.column.name} = {prediction_text(leaf)}"
        lines.append(harmless(f"leaf {leaf.leaf}: IF {rule} THEN {guess} ({size})"))
    return "\n".join(lines)


def _lift(node: Node, root: Node) -> str:
    """Formats a node's rate of the last class, over that of all rows."""
    lift = node.counts[1] / node.rows / (root.counts[1] / root.rows)
    return f"{lift:,.0f}" if lift >= 100 else f"{lift:.{1 if lift >= 10 else 2}f}"


def unpredicted_text(root: Node) -> list[str]:
    """Says so if a tree of two classes always predicts the same one."""
    if len(root.counts) != 2 or not root.split:
        return []
    guesses = {Classes.commonest(node.tally) for node, _ in root.walk() if not node.split}
    if len(guesses) > 1:
        return []
    rare = root.outcome.class_names[1 - guesses.pop()]
    return [
        for_caller(
            f"No leaf predicts {rare}, as it is under half of each. For each leaf's rate give "
            f"{flag('--value')} share; for rules that flag it, use rules."
        )
    ]


def tests_in_words(node: Node, flags: set[str]) -> list[str]:
    """Puts the condition that leads to each child in words."""
    tests = node.tests(shown=True)
    return [in_words(in_whole_numbers(test, test.column.name in flags)) for test in tests]


def tree_view(root: Node, flags: set[str], sizes: list[TreeSize] | None) -> View:
    outcome = root.outcome
    classes = len(outcome.classes)
    total = (root.tally.mean or 0) * root.rows
    rows = []

    def add(node: Node, label: str, indent: str) -> None:
        if classes:
            last = "" if node.split else prediction_text(node)
        else:
            last = share_text((node.tally.mean or 0) * node.rows / total if total else None)
        number = "" if node.split else str(node.leaf)
        interval = "" if node.split else interval_text("rate" if classes else "mean", node.interval)
        lift = [_lift(node, root)] if classes == 2 else []
        rows.append([label, *outcome.cells(node.tally, brief=True), interval, *lift, last, number])
        for test, child in zip(tests_in_words(node, flags), node.children, strict=True):
            joint, rail = ("`- ", "   ") if child is node.children[-1] else ("|- ", "|  ")
            add(child, indent + joint + test, indent + rail)

    add(root, "all rows", "")
    last_header = "predict" if classes else "share of total"
    headers = ["node", *outcome.headers(brief=True), "95% interval", *["lift"] * (classes == 2)]
    view = View([*headers, last_header, "leaf"], rows, [0], below=unpredicted_text(root))
    if classes:
        view.words = [0, len(headers)]
    if classes > 2:
        view.words = [0, 2, 4]
        view.optional = [4, 3]
    if sizes:
        view.details.append(_sizes_view(root, sizes))
    return view


def loss_name(root: Node) -> str:
    return "log loss" if root.counts else "squared error"


def _sizes_view(root: Node, sizes: list[TreeSize]) -> View:
    kept = sum(not node.split for node, _ in root.walk())
    best = min(sizes, key=lambda size: size.holdout_loss).leaves
    notes = {best: "least", kept: "kept"}
    step = -(-len(sizes) // _MOST_SIZES)
    rows = [
        [
            str(size.leaves),
            number_text(size.loss),
            number_text(size.holdout_loss),
            notes.get(size.leaves, ""),
        ]
        for position, size in enumerate(sizes, 1)
        if position % step == 0 or position in (1, len(sizes)) or size.leaves in notes
    ]
    above = (
        f"Pruned to {kept} of {sizes[-1].leaves} leaves, by the {loss_name(root)} of held-out rows."
    )
    below = "They chose the size, so the held-out figures are a little optimistic."
    return View(["leaves", "fitted", "held out", ""], rows, [3], [above], [below])
