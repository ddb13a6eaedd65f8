"""All that is particular to a database, in a folder for each. `registry.py` lists them."""
