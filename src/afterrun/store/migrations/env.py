"""Alembic runs this, on the connection and inside the transaction that it is given."""

from alembic import context

from afterrun.store.tables.base import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,  # SQLite alters a table by copying it
)
context.run_migrations()
