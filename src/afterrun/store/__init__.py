"""The results store: one SQLite file, its schema, and the ways in and out."""
