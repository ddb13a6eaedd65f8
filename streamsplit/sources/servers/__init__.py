"""Database servers other than PostgreSQL, one to a file, and any other connection."""
