"""A table and a request in, counts out. No engine scores anything."""
