"""From what the user named to an engine over a typed table."""
