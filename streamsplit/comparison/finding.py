"""What a comparison knows: its segments, sides and target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from streamsplit.comparison.segment import Cells, Change, SegmentNode, mean_changes
from streamsplit.comparison.sum_cells import sum_changes
from streamsplit.display.outcomes import Outcome
from streamsplit.display.words import CATEGORIES_SHOWN, path_in_words
from streamsplit.modelfile.header import FitInfo
from streamsplit.table.seen import Seen, flags_in
from streamsplit.values.conditions import Route
from streamsplit.values.public import to_text
from streamsplit.values.rounding import tie_key
from streamsplit.values.types import Column, Plain


@dataclass(frozen=True, kw_only=True)
class ComparisonFinding:
    """All that the search found."""

    root: SegmentNode
    fit_info: FitInfo
    between: Column
    sides: tuple[Plain, ...]
    event: int | None
    """The class whose rate is compared; None for a mean."""
    dropped: float
    """The rows on neither side, or with no target."""
    seen: Mapping[str, Seen]
    per: str | None = None
    """The column by whose total the target's is divided, if a ratio is compared."""
    is_total: bool = False
    days: tuple[str, Sequence[int]] | None = None
    """In a table of totals: the column that tells its days, and how many each side has."""

    @property
    def is_summed(self) -> bool:
        return self.is_total or self.per is not None

    def changes(
        self, segments: Sequence[Cells], outcome: Outcome | None = None
    ) -> tuple[Change, list[Change]]:
        """Returns the change of all rows, and each segment's. Other rows have their `outcome`."""
        if self.is_summed:
            return sum_changes(segments, is_ratio=not self.is_total)
        return mean_changes(segments, outcome or self.fit_info.outcome)

    def own_changes(self) -> tuple[Change, list[Change]]:
        """Returns the changes in the rows that chose the segments."""
        whole, segments = self.changes([leaf.cells for leaf in self.leaves])
        if self.days:
            # The segments of a day move together, so their noise does not add up to the whole's.
            whole = replace(whole, interval=self.changes([self.root.cells])[0].interval)
        return whole, segments

    @cached_property
    def leaves(self) -> list[SegmentNode]:
        """The leaves, largest effect first. A leaf's number is its place here."""
        leaves = [node for node, _ in self.root.walk() if not node.question]
        found = self.changes([leaf.cells for leaf in leaves])[1]
        sizes = [abs(change.effect) for change in found]
        order = sorted(range(len(leaves)), key=lambda i: -tie_key(sizes[i]))
        return [leaves[i] for i in order]

    @cached_property
    def columns(self) -> list[Column]:
        """The columns that the segments ask about."""
        return self.root.columns()

    @cached_property
    def words_of(self) -> dict[SegmentNode, str]:
        """What selects each node, for a table: a long list of categories is cut short."""
        paths = self.root.walk(shown=True)
        flags = flags_in(self.seen)
        return {node: path_in_words(path, CATEGORIES_SHOWN, flags) for node, path in paths}

    @property
    def words(self) -> list[str]:
        return [self.words_of[leaf] for leaf in self.leaves]

    @cached_property
    def labels(self) -> list[str]:
        """Each leaf's name in a check, whose JSON keeps the midpoints."""
        paths = dict(self.root.walk(shown=True))
        return [path_in_words(paths[leaf], CATEGORIES_SHOWN) for leaf in self.leaves]

    @property
    def side_texts(self) -> list[str]:
        return [to_text(self.between.type, side) for side in self.sides]

    def route(self, first: int = 0) -> Route:
        """Leads each row to its leaf's number, counted from `first`."""
        numbers = {leaf: number for number, leaf in enumerate(self.leaves, first)}

        return self.root.route_to(numbers.get)
