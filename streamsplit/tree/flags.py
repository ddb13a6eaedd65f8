"""Finds the features of a tree that are flags, so that its words can say `x = 0`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamsplit.engines.protocol import Engine
from streamsplit.table.crosstab import CrosstabRequest, count_crosstab
from streamsplit.table.seen import Seen
from streamsplit.tree.skeleton import QuestionNode
from streamsplit.values.types import NUMBERS


def with_flags(seen: Mapping[str, Seen], root: QuestionNode, engine: Engine) -> dict[str, Seen]:
    """Notes the features that hold only 0 and 1. It takes a scan if any is cut between those."""
    questions = filter(None, (node.question for node, _ in root.walk()))
    cut = (q.column for q in questions if (q.lower, q.upper) == (0, 1))
    columns = [column for column in dict.fromkeys(cut) if column.type.family in NUMBERS]
    noted = dict(seen)
    if columns:
        crosstab = count_crosstab(engine, CrosstabRequest(keys=[], measured=columns, most=1))
        for column, found in zip(columns, crosstab.measured, strict=True):
            is_whole = not np.nan_to_num(found.fraction).any()
            is_flag = bool(is_whole and found.least[0] == 0 and found.greatest[0] == 1)
            noted[column.name] = replace(seen[column.name], is_flag=is_flag)
    return noted
