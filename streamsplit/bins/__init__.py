"""Bins of one feature or of every feature, with their weight of evidence."""
