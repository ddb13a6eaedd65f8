"""What surrounds the work: temporary space, progress, and writing files."""
