"""The best question about one feature, of each group, and of each feature."""
