"""Adds a model's columns to the rows of a source."""
