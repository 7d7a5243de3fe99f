"""Alembic's migrations of the store. CONTRIBUTING.md says how to add one."""
