"""What can be saved, applied to rows and checked on new data."""
