"""The search of a whole level in the kernel. `passes.py` has its steps."""
