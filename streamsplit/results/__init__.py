"""What the public functions return, as objects, JSON, SQL, tables, files and pictures."""
