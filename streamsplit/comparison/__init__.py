"""Explains a difference between two periods, or between the arms of a test."""
