"""The whole schema, and bringing a store up to it."""

from pathlib import Path

from sqlalchemy import Connection, CreateView, text

from afterrun.core.errors import AfterrunError
from afterrun.store.tables import diagnosis, launch, partitions, profiles, runs
from afterrun.store.tables.base import View, metadata

REVISION = "0001"  # the newest in migrations/; named here so that Alembic need not be imported
MIGRATIONS = Path(__file__).with_name("migrations")


def views() -> list[View]:
    subjects = (runs, profiles, diagnosis, partitions, launch)
    return [view for subject in subjects for view in subject.views()]


def revision_of(connection: Connection, path: Path) -> str | None:
    """`None` for a store that is still empty."""
    names = set(connection.scalars(text("SELECT name FROM sqlite_master")))
    if not names:
        return None
    if not {"alembic_version", "run_result"} <= names:
        raise AfterrunError(f"{path} is some other database. Give --store another file.")
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def bring_up_to_date(connection: Connection, path: Path) -> None:
    """Create or upgrade the schema, inside the caller's transaction."""
    revision = revision_of(connection, path)
    if revision == REVISION:
        return
    if revision is None:
        metadata.create_all(connection, checkfirst=False)
        connection.execute(text("CREATE TABLE alembic_version (version_num TEXT PRIMARY KEY)"))
        connection.execute(text("INSERT INTO alembic_version VALUES (:it)"), {"it": REVISION})
    elif revision > REVISION:
        raise AfterrunError(f"{path} was written by a newer afterrun. Upgrade afterrun to open it.")
    else:
        migrate(connection)
    for view in views():
        connection.execute(CreateView(view.query, view.name))


def migrate(connection: Connection) -> None:
    """Run the migrations. Views hold no data, so they are dropped here and made anew after."""
    from alembic import command
    from alembic.config import Config

    for view in views():
        connection.execute(text(f"DROP VIEW IF EXISTS {view.name}"))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
