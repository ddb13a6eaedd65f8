"""Where to set an alert, given costs or limits."""
