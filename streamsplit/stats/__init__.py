"""Estimates, intervals and tests, from counts alone."""
