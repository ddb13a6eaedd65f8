"""The exact best decision-tree split on data of any size, where the data lives."""

import lazy_loader

__version__ = "0.2.0"

# The names are in __init__.pyi. Each is loaded on first use, as start-up is most of a small job.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
