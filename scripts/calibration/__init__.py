"""Simulates every claim of chance under a known truth. docs/trust.md has the results."""
