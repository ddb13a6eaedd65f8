"""Delta and Iceberg tables."""
