"""Draws plain numbers and labels with matplotlib, without the global state of pyplot."""
