"""Stored runs as files for other tools: msprof-analyze's output, and Parquet."""
