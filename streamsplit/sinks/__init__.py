"""Writes rows to a table in a database, whole or not at all."""
