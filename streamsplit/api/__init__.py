"""The public functions: the one layer that joins sources to searches."""
