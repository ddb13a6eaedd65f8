"""Whether the counting kernel is in use. The package also works without it."""

import os
from functools import cache
from importlib.util import find_spec


def has_kernel() -> bool:
    """Tells whether the compiled kernel is built and switched on.

    STREAMSPLIT_NO_KERNEL=1 gives what an install without a C compiler has.
    """
    switched_off = os.environ.get("STREAMSPLIT_NO_KERNEL", "0") not in ("", "0")
    return not switched_off and _is_built()


@cache
def _is_built() -> bool:
    return find_spec("streamsplit.engines.kernel") is not None
