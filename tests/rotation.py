"""Chooses which cases of each test a run takes. Only `--all` takes the full cross."""

import zlib
from collections import defaultdict

# Each query takes a good part of a second there.
JVMS = ("spark", "trino")
# In the wide run each of those meets one in so many of the tests of every engine.
TURNS = 4


def quick_cases(items):
    """One case of every test that is not slow and needs no server. The engines take turns."""
    marks = ("slow", "servers", "full")
    local = [item for item in items if not any(map(item.get_closest_marker, marks))]
    return [min(cases, key=lambda case: _checksum(case.name)) for cases in _by_function(local)]


def wide_cases(items):
    """Every value of every parameter at least once, but Spark and Trino each meet only some."""
    chosen = []
    for cases in _by_function(item for item in items if not item.get_closest_marker("full")):
        turn = _checksum(cases[0].originalname) % TURNS
        skipped = {name for position, name in enumerate(JVMS) if position != turn}
        if cases[0].get_closest_marker("many_queries"):
            skipped = set(JVMS)
        chosen += _covering([case for case in cases if _backend(case) not in skipped])
    return chosen


def _by_function(items):
    functions = defaultdict(list)
    for item in items:
        functions[item.nodeid.partition("[")[0]].append(item)
    return functions.values()


def _backend(case):
    return case.callspec.params.get("backend") if hasattr(case, "callspec") else None


def _checksum(text):
    return zlib.crc32(text.encode())


def _values(case):
    parameters = case.callspec.params if hasattr(case, "callspec") else {}
    return {
        (name, value if isinstance(value, str | int) else id(value))
        for name, value in parameters.items()
    }


def _covering(cases):
    """Takes the case with the most new values, until none is new. Each run takes the same."""
    unseen = {case: _values(case) for case in cases}
    order = sorted(cases, key=lambda case: _checksum(case.name))
    chosen = []
    while not chosen or any(unseen.values()):
        chosen.append(max(order, key=lambda case: len(unseen[case])))
        seen = unseen[chosen[-1]]
        unseen = {case: values - seen for case, values in unseen.items()}
    return chosen
