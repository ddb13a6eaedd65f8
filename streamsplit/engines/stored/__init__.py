"""Reads a source once, and counts every round from a compact copy of its columns."""
